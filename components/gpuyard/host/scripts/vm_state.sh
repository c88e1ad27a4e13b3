# shellcheck shell=bash
# What the hypervisor has under this domain's name.
command -v virsh >/dev/null || fail "[no-libvirt] it has no virsh. Install libvirt's daemon and client."
export LIBVIRT_DEFAULT_URI=qemu:///system
domains=$(virsh --quiet list --all --name) || fail "[no-libvirt] virsh cannot connect. Start libvirt, and give the user sudo or the group libvirt."
if grep -qxF -- "$DOMAIN" <<<"$domains"; then
  fact uuid "$(virsh --quiet domuuid --domain "$DOMAIN")"
  fact mark "$(virsh --quiet desc --config --domain "$DOMAIN")"
fi
