# shellcheck shell=bash
# NetworkManager would take over the CNI's interfaces, and change their routes. += keeps the owner's own list.
devices='flannel* cali* tunl* vxlan.calico vxlan-v6.calico wireguard.cali wg-v6.cali cilium_* lxc* cni0'
mkdir -p /etc/NetworkManager/conf.d
printf '# %s\n[keyfile]\nunmanaged-devices+=interface-name:%s\n' "$MARK" "${devices// /;interface-name:}" \
  >/etc/NetworkManager/conf.d/zz-gpuyard-cni.conf
systemctl reload NetworkManager
