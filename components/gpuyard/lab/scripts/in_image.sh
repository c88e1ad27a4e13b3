#!/bin/bash
# Runs a script in an image, with a folder at /mnt. Runs in namespaces of its own.
set -euo pipefail
image=$1 folder=$2 script=$3
mount --bind "$folder" "$image/mnt"
mount -t proc proc "$image/proc"
chroot "$image" bash -c "$(<"$script")"
