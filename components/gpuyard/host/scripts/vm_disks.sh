# shellcheck shell=bash
# A full copy of the image, so that replacing the image harms no machine; and cloud-init's NoCloud seed.
export LIBVIRT_DEFAULT_URI=qemu:///system
volume() { virsh --quiet "vol-$1" --pool "$POOL" "${@:2}"; }

mkisofs=$(command -v xorrisofs genisoimage mkisofs | sed -n 1p) || true
[[ $mkisofs ]] || fail "[no-mkisofs] it cannot make cloud-init's disk. Install xorriso or genisoimage."
virsh --quiet pool-info --pool "$POOL" 2>/dev/null | grep -x 'State: *running' >/dev/null ||
  fail "[no-pool] it has no active storage pool $POOL. Start it, or set libvirt.pool."
volume path --vol "$IMAGE" &>/dev/null || virsh --quiet pool-refresh --pool "$POOL" || true
described=$(volume dumpxml --vol "$IMAGE" 2>/dev/null) ||
  fail "[no-image] its pool $POOL has no volume $IMAGE. Copy a cloud image there under that name, or correct image."
[[ $described == "<volume type='file'>"* ]] || fail "[pool-type] its pool $POOL does not hold files. Use a dir, fs or netfs pool."
capacity=$(sed -n "s|^  <capacity unit='bytes'>\([0-9]*\)<.*|\1|p" <<<"$described")
((capacity <= BYTES)) || fail "[disk-too-small] $IMAGE needs $(((capacity + 2 ** 30 - 1) / 2 ** 30))Gi. Raise size.disk."

volume clone --vol "$IMAGE" --newname "$DISK"
# A copy has the mode of its image, which anyone may read, and this one will hold the cluster's secrets.
chmod o= "$(volume path --vol "$DISK")" 2>/dev/null || true
((capacity == BYTES)) || volume resize --vol "$DISK" --capacity "$BYTES"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
printf %s "$USER_DATA" >"$folder/user-data"
printf %s "$META_DATA" >"$folder/meta-data"
printf %s "$NETWORK_CONFIG" >"$folder/network-config"
"$mkisofs" -quiet -volid cidata -joliet -rock -output "$folder/seed" "$folder"/{user-data,meta-data,network-config}
volume create-as --name "$SEED" --capacity "$(stat -c %s "$folder/seed")" --format raw
volume upload --vol "$SEED" --file "$folder/seed"

fact disk "$(volume path --vol "$DISK")"
fact seed "$(volume path --vol "$SEED")"
fact format "$(sed -n "s|.*<format type='\([a-z0-9]*\)'/>.*|\1|p" <<<"$described" | sed -n 1p)"
