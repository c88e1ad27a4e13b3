#!/bin/sh
# Like the real one, it leaves the Node and the etcd member behind.
systemctl disable --now rke2-server rke2-agent
systemctl stop 'static-pod-*'
prefix=${0%/bin/*}
rm -rf /etc/rancher/rke2 /etc/rancher/node /var/lib/rancher/rke2 /etc/systemd/system/rke2-*.service \
  "$prefix"/lib/systemd/system/rke2-* "$prefix/share/rke2" "$prefix"/bin/rke2*
systemctl daemon-reload
