#!/bin/sh
# Takes the place of `sh` on the PATH, and gives each task's answer without running it: there are no hosts.
# The stacks share one cluster, so each really takes the releases back from the last.
if [ "${1:-}" != .gpuyard/python ] || [ "$GPUYARD_TASK" = reclaim-release ]; then exec /bin/sh "$@"; fi
cat >/dev/null
case $GPUYARD_TASK in
  tokens) printf '{"rke2/token": "%064d", "rke2/agent-token": "%064d"}\n' 1 2 ;;
  kubeconfig) cat "$KUBECONFIG" ;;
  *) echo '{"ok":true}' ;;
esac
