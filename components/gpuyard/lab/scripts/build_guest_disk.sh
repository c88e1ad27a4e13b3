#!/bin/bash
# Makes a root folder into a disk that boots, without mounting anything. Runs in the hypervisor's image, which has the tools.
set -euo pipefail
root=/mnt/root disk=/mnt/disk.raw
boot_mib=48 root_mib=1400

printf '%s\n' "datasource_list: [NoCloud]" "locale: false" >"$root/etc/cloud/cloud.cfg.d/90-lab.cfg"
echo "/dev/vda2 / ext4 defaults 0 0" >"$root/etc/fstab"
chroot "$root" systemctl enable systemd-networkd
cat >/mnt/syslinux.cfg <<END
DEFAULT linux
LABEL linux
KERNEL vmlinuz
APPEND initrd=initrd root=/dev/vda2 rw console=ttyS0 quiet mitigations=off
END

truncate -s $((1 + boot_mib + root_mib))M "$disk"
printf 'start=1MiB,size=%sMiB,type=6,bootable\ntype=83\n' "$boot_mib" | sfdisk -q "$disk"
dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none
mkfs.vfat -F 16 --offset 2048 "$disk" $((boot_mib * 1024))
mcopy -i "$disk@@1M" "$root"/boot/vmlinuz-* ::vmlinuz
mcopy -i "$disk@@1M" "$root"/boot/initrd.img-* ::initrd
mcopy -i "$disk@@1M" /mnt/syslinux.cfg ::
syslinux --offset $((1024 * 1024)) --install "$disk"
mke2fs -q -t ext4 -d "$root" -E offset=$(((1 + boot_mib) * 1024 * 1024)) "$disk" "${root_mib}M"
qemu-img convert -O qcow2 "$disk" /mnt/guest.qcow2
rm -r "$root" "$disk" /mnt/syslinux.cfg
