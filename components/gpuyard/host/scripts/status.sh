# shellcheck shell=bash
systemctl show --property=ActiveState,NRestarts,Job "$UNIT"
if [[ $UNIT == rke2-server ]] && systemctl is-active --quiet "$UNIT" &&
  "$DATA_DIR/bin/kubectl" --kubeconfig /etc/rancher/rke2/rke2.yaml --request-timeout 10s get --raw /readyz &>/dev/null; then
  echo Api=ready
fi
