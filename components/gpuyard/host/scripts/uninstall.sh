# shellcheck shell=bash
command -v rke2-uninstall.sh >/dev/null ||
  fail "rke2-uninstall.sh is gone from the host. Remove what is left of RKE2 by hand, with /etc/rancher/rke2."
trap 'drop_address "$VIP"' EXIT
RKE2_DATA_DIR=$DATA_DIR rke2-uninstall.sh </dev/null >/dev/null
