#!/bin/bash
# PID 1 of the lab's namespaces. When it ends, so does every process, mount and interface of the lab.
# It ends when stdin does, unless it has read "keep"; and on TERM.
set -euo pipefail
[[ $$ == 1 ]] # anywhere else, the kill below would reach the user's own processes
with_hosts=$1 passwd=$2
group=

finish() {
  kill -KILL -1 2>/dev/null || true
  # Control groups are the one thing that namespaces do not take with them.
  for _ in {1..100}; do
    [[ -d $group ]] || break
    find "$group" -depth -type d -delete 2>/dev/null || sleep 0.1
  done
}
trap finish EXIT
trap exit TERM

# Pulumi and ssh find ~ there, and not in $HOME: so the user's state, keys and known hosts play no part.
awk -F: -v OFS=: '$3 == 0 { $6 = ENVIRON["HOME"] } { print }' /etc/passwd >"$passwd"
chmod 644 "$passwd"
mount --bind "$passwd" /etc/passwd
ip link set lo up
if [[ $with_hosts == yes ]]; then
  mount -t tmpfs -o mode=755 lab /run
  # Nor do the machine's SSH settings.
  install -m 644 /dev/null /run/ssh_config # ssh refuses one that others may write, as /dev/null itself
  [[ ! -f /etc/ssh/ssh_config ]] || mount --bind /run/ssh_config /etc/ssh/ssh_config
  if [[ -d /sys/fs/cgroup/unified ]]; then
    mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
  elif [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mount -t cgroup2 lab /sys/fs/cgroup
  fi
  group=$(mktemp -d "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/gpuyard-lab.XXXXXX")
  chmod 755 "$group"
  mkdir /run/lab
  ln -s "$group" /run/lab/cgroup
  echo "127.0.0.1 localhost" >/run/lab/names
  mount --bind /run/lab/names /etc/hosts
  ip link add lab type bridge
  ip address add 198.51.100.254/32 dev lab
  ip link set lab up
fi

echo ready
exec &>/dev/null # nobody reads on, and a write to the closed pipe would cut the tidying short
read -r order || exit 0
[[ $order == keep ]]
while :; do
  sleep 3600 &
  wait $! || true
done
