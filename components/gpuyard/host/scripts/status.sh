# shellcheck shell=bash
systemctl show --property=ActiveState,NRestarts,Job "$UNIT"
echo "Started=$(date --date="$(TZ=UTC systemctl show --value --property=ExecMainStartTimestamp "$UNIT")" +%s || echo 0)"
if [[ $UNIT == rke2-server ]] && systemctl is-active --quiet "$UNIT" &&
  "$DATA_DIR/bin/kubectl" --kubeconfig /etc/rancher/rke2/rke2.yaml --request-timeout 10s get --raw /readyz &>/dev/null; then
  echo Api=ready
fi
