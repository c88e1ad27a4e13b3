#!/bin/sh
# Like the real one, it leaves the Node and the etcd member behind.
prefix=${0%/bin/*}
"$prefix/bin/rke2-killall.sh"
systemctl disable rke2-server rke2-agent
rm -rf /etc/rancher/rke2 /etc/rancher/node /var/lib/rancher/rke2 /etc/systemd/system/rke2-*.service \
  "$prefix"/lib/systemd/system/rke2-* "$prefix/share/rke2" "$prefix"/bin/rke2*
systemctl daemon-reload
