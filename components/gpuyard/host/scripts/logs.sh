# shellcheck shell=bash
echo "The end of 'journalctl -u $UNIT':"
journalctl --unit "$UNIT" --lines 15 --no-pager --output cat | cut -c 1-300 | sed 's/^/  /'
kubelet=$DATA_DIR/agent/logs/kubelet.log
if [[ -s $kubelet ]]; then
  echo "The end of $kubelet:"
  tail -n 5 "$kubelet" | cut -c 1-300 | sed 's/^/  /'
fi
