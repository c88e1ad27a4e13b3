#!/bin/bash
# Prints `etcdctl member list` on the server of this name.
if [[ -x /opt/lab/images/etcdctl ]]; then exec /opt/lab/images/etcdctl member list; fi
tls=/var/lib/rancher/rke2/server/tls/etcd
exec /var/lib/rancher/rke2/bin/kubectl --kubeconfig /etc/rancher/rke2/rke2.yaml --namespace kube-system exec "etcd-$1" -- \
  etcdctl --cacert $tls/server-ca.crt --cert $tls/server-client.crt --key $tls/server-client.key member list
