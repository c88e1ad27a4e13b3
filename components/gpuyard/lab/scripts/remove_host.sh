#!/bin/bash
# Pulls a host's plug, and removes all that is left of it. Runs inside the sandbox.
set -euo pipefail
name=$1 index=$2 files=$3
host=/run/lab/hosts/$name group=/run/lab/cgroup/$name

for _ in {1..100}; do
  [[ -d $group ]] || break
  # shellcheck disable=SC2038 # what is piped are process IDs, not file names
  find "$group" -name cgroup.procs -exec cat {} + | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
  find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
done
[[ -d $host ]] || exit 0
ip route delete "$(<"$host/address")/32" dev lab
ip link delete "host$index"
ip netns delete "$name"
umount --lazy "$host/root"
rm -rf "$host" "$files"
