#!/bin/bash
# Runs on the lab's hypervisor: a bridge for its guests, and libvirt without what a container lacks.
set -euo pipefail
address=$1 bridge=$2
ip link add "$bridge" type bridge
ip link set eth0 master "$bridge"
ip address flush dev eth0
ip address add "$address/32" dev "$bridge"
ip link set "$bridge" up
ip route replace default dev "$bridge"

cat >>/etc/libvirt/qemu.conf <<END
namespaces = []
cgroup_controllers = []
security_driver = "none"
remember_owner = 0
max_core = 0
END
systemctl restart libvirtd
virsh --quiet pool-define-as default dir --target /var/lib/libvirt/images
virsh --quiet pool-start default
