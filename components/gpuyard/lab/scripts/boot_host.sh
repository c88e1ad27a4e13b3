#!/bin/bash
# Boots one host on an overlay of the image, in memory, at its own address. Runs inside the sandbox.
set -euo pipefail
name=$1 index=$2 address=$3 user=$4 image=$5 files=$6
shift 6
host=/run/lab/hosts/$name
root=$host/root

mkdir -p "$host"/{upper,work,root}
mount -t overlay lab -o "lowerdir=$image,upperdir=$host/upper,workdir=$host/work" "$root"
cp -r --preserve=mode "$files/root/." "$root"
echo "$address" >"$host/address"
echo "$name" >"$root/etc/hostname"
sed "1s/$/ $name/" /run/lab/names >"$root/etc/hosts"
echo "/opt/lab/proc-driver /proc/driver none bind 0 0" >"$root/etc/fstab"
echo "AuthorizedKeysFile /etc/ssh/authorized_keys" >"$root/etc/ssh/sshd_config.d/lab.conf"
if [[ $user != root ]]; then
  chroot "$root" useradd --create-home --shell /bin/bash --password '*' --no-user-group "$user"
  echo "$user ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/lab"
fi

ip netns add "$name"
ip link add "host$index" type veth peer name eth0 netns "$name"
ip link set "host$index" master lab up
ip route add "$address/32" dev lab
ip -n "$name" address add "$address/32" dev eth0
ip -n "$name" link set lo up
ip -n "$name" link set eth0 up
ip -n "$name" route add default dev eth0

mkdir "/run/lab/cgroup/$name"
echo $$ >"/run/lab/cgroup/$name/cgroup.procs"
setsid -f bash "${0%/*}/run_host.sh" --quiet --boot --register=no --keep-unit --console=pipe --resolv-conf=off \
  --link-journal=no --machine="host$index" --hostname="$name" --directory="$root" \
  --network-namespace-path="/run/netns/$name" --capability=CAP_NET_ADMIN --bind="$files/pci:/sys/bus/pci/devices" "$@" \
  </dev/null >"$files/console.log" 2>&1

for _ in {1..600}; do
  (exec 3<>"/dev/tcp/$address/22") 2>/dev/null && exit
  sleep 0.1
done
cat "$files/console.log" >&2
exit 1
