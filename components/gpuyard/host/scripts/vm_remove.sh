# shellcheck shell=bash
# Only the domain with our UUID, and the volumes that carry it in their names.
export LIBVIRT_DEFAULT_URI=qemu:///system
running=$(virsh --quiet list --uuid) defined=$(virsh --quiet list --all --persistent --uuid)
if grep -qF "$UUID" <<<"$running"; then virsh --quiet destroy --domain "$UUID"; fi
if grep -qF "$UUID" <<<"$defined"; then virsh --quiet undefine --domain "$UUID" --managed-save --snapshots-metadata --nvram; fi
# In every pool: the site may name another by now.
for pool in $(virsh --quiet pool-list --uuid); do
  for volume in "$DISK" "$SEED"; do
    if virsh --quiet vol-path --pool "$pool" --vol "$volume" &>/dev/null; then
      virsh --quiet vol-delete --pool "$pool" --vol "$volume"
    fi
  done
done
