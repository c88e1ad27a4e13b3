#!/bin/bash
# Runs a command in a host's files, with a made-up /sys and /proc/driver. Its namespaces are its own, and have no network.
set -euo pipefail
image=$1 folder=$2 root=$2/mounted
shift 2
mount -t overlay overlay -o "lowerdir=$image,upperdir=$folder/root,workdir=$folder/work" "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind "$folder/pci" "$root/sys/bus/pci/devices"
mount --bind "$root/opt/lab/proc-driver" "$root/proc/driver"
mount --bind "$root/opt/lab/cmdline" "$root/proc/cmdline"
[[ ! -f $root/etc/rc.local ]] || chroot "$root" bash /etc/rc.local </dev/null &>/dev/null
exec chroot "$root" "$@"
