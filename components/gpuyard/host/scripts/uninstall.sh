# shellcheck shell=bash
for prefix in /usr/local /opt/rke2; do
  if [[ -x $prefix/bin/rke2-uninstall.sh ]]; then
    RKE2_DATA_DIR=$DATA_DIR "$prefix/bin/rke2-uninstall.sh" </dev/null >/dev/null
    exit
  fi
done
fail "rke2-uninstall.sh is gone from the host. Remove what is left of RKE2 by hand, with /etc/rancher/rke2."
