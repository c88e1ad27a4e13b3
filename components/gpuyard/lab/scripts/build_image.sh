#!/bin/bash
# A small Debian server. Python and OpenSSL are for the RKE2 stand-in alone.
set -euo pipefail
image=$1
debootstrap --variant=minbase \
  --include=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iptables,curl,procps,openssl,python3,python3-yaml \
  bookworm "$image"
rm -f "$image"/etc/ssh/ssh_host_* "$image"/var/cache/apt/archives/*.deb
: >"$image/etc/machine-id"
: >"$image/etc/resolv.conf"
