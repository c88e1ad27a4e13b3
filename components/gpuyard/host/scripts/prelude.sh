# shellcheck shell=bash
# Comes before every script that runs on a host.
set -euo pipefail
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}
