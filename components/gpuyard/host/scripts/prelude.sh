# shellcheck shell=bash
# Comes before every script that runs on a host.
set -euo pipefail
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rke2/bin
umask 022

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# kube-vip gives its address up when it is stopped, but not when it is killed.
drop_address() {
  ip -o address show | while read -r _ link _ address _; do
    if [[ ${address%/*} == "$1" ]]; then ip address delete "$address" dev "$link"; fi
  done
}
