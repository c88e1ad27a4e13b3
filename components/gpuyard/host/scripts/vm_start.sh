# shellcheck shell=bash
export LIBVIRT_DEFAULT_URI=qemu:///system
if [[ $XML ]]; then
  definition=$(mktemp)
  trap 'rm -f "$definition"' EXIT
  printf %s "$XML" >"$definition"
  virsh --quiet define --validate --file "$definition"
fi
virsh --quiet autostart --domain "$UUID"
running=$(virsh --quiet list --uuid)
grep -qF "$UUID" <<<"$running" || virsh --quiet start --domain "$UUID"
