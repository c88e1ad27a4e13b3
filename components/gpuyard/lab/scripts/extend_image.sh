#!/bin/bash
# A copy of the hosts' image, with more packages. Runs in namespaces of its own.
set -euo pipefail
base=$1 image=$2
shift 2
cp -a "$base/." "$image"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$image/usr/sbin/policy-rc.d"
cp /etc/resolv.conf "$image/etc/resolv.conf"
mount -t proc proc "$image/proc"
chroot "$image" bash -c "$(<"${0%/*}/install_packages.sh")" install "$@"
chroot "$image" apt-get clean
umount "$image/proc"
rm "$image/usr/sbin/policy-rc.d"
: >"$image/etc/resolv.conf"
: >"$image/etc/machine-id"
