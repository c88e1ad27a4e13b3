#!/bin/bash
# What a kernel does at boot, for us: its command line and settings, the IOMMU, and which driver gets the cards.
set -euo pipefail
shopt -s nullglob
cp /boot/cmdline /opt/lab/cmdline
mountpoint -q /proc/cmdline || mount --bind /opt/lab/cmdline /proc/cmdline
rm -rf /opt/lab/sysctl
for file in /etc/sysctl.d/*.conf; do sysctl -q -p "$file"; done
rm -rf /opt/lab/proc-driver/nvidia /sys/bus/pci/devices/*/{driver,iommu_group}
for device in /sys/bus/pci/devices/*; do
  if grep -qw intel_iommu=on /boot/cmdline; then ln -s ../../../kernel/iommu_groups/1 "$device/iommu_group"; fi
  grep -qx 'blacklist nouveau' /boot/initrd.img || ln -s ../../../bus/pci/drivers/nouveau "$device/driver"
done
modprobe nvidia 2>/dev/null || true
