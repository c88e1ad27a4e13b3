#!/bin/bash
# Runs a command as root on a host, without SSH. Runs inside the sandbox.
set -euo pipefail
read -r init <"/run/lab/cgroup/$1/payload/init.scope/cgroup.procs"
shift
exec nsenter --target "$init" --mount --uts --ipc --net --pid --root --wd \
  env -i HOME=/root TERM="${TERM:-dumb}" PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
