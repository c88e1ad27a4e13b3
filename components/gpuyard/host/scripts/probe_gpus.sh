# shellcheck shell=bash
# Prints the facts of the host's GPU stack as key=value lines, and changes nothing.
set +e
exec 2>/dev/null

# A program that hangs in the driver survives every signal, so it is never waited for: only its output is.
bounded() {
  local key=$1 said
  shift
  [[ -z ${hung:-} ]] || return 0
  if read -r -d '' -t "$PATIENCE" said < <(
    exec </dev/null
    timeout -s KILL $((PATIENCE + 2)) "$@" 2>&1
    printf '\nexit %s\0' $?
  ); then
    facts "$key" <<<"$said"
  else
    hung=yes
    fact hung "$key"
  fi
}

declare -A drivers
while read -r device link; do
  drivers[$device]=${link##*/}
done < <(find /sys/bus/pci/devices/*/driver -maxdepth 0 -printf '%h %l\n')
for device in /sys/bus/pci/devices/*; do
  { read -r vendor <"$device/vendor" && read -r class <"$device/class" && read -r id <"$device/device"; } || continue
  [[ -e $device/physfn ]] && continue
  if [[ $class == 0x03* || $class == 0x1200* ]]; then
    iommu=
    [[ -L $device/iommu_group ]] && iommu=iommu
    fact cards "${device##*/},${vendor#0x},${id#0x},${class#0x},${drivers[$device]:-},$iommu"
  fi
  [[ $vendor == 0x10de && $class == 0x0680* ]] && fact fabric nvswitch
  # From the B200 on, the switches are not on the bus: a ConnectX bridge manages them.
  [[ $vendor == 0x15b3 ]] && timeout 5 grep -qa SW_MNG "$device/vpd" && fact fabric nvlink5
done
compgen -G '/proc/driver/nvidia-nvswitch/devices/*' >/dev/null && fact fabric nvswitch
# In the operator's container it is a process, and no unit.
grep -qsx nv-fabricmanage /proc/[0-9]*/comm && fact fabric_manager yes

flag=/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
if [[ $(od -An -tu1 -j4 -N1 "$flag") == *1 ]]; then
  fact secure_boot yes
  for key in /var/lib/dkms/mok.pub /var/lib/shim-signed/mok/MOK.der; do
    [[ $(mokutil --test-key "$key") == *"is already enrolled"* ]] && fact key_enrolled yes
  done
fi
modprobe --showconfig | grep -x 'blacklist nouveau' >/dev/null && fact nouveau_blocked yes
[[ -x /usr/bin/nvidia-uninstall ]] && fact runfile yes

root=
[[ -x /run/nvidia/driver/usr/bin/nvidia-smi ]] && root=/run/nvidia/driver
for library in "$root"/usr/lib{64,/"$(uname -m)"-linux-gnu}/libnvidia-ml.so.1 /usr/local/nvidia/lib64/libnvidia-ml.so.1; do
  [[ -e $library ]] && fact library "$(readlink -f "$library")" && break
done
[[ -x /usr/local/nvidia/toolkit/nvidia-ctk ]] && fact operators_toolkit yes
for tool in nvidia-ctk nvidia-container-cli; do
  command -v $tool >/dev/null && bounded $tool $tool --version
done

if [[ -e /proc/driver/nvidia/version ]]; then
  bounded module cat /proc/driver/nvidia/version
  smi=(nvidia-smi)
  # The container's libc works only under its own loader. Without root, only NVML is taken from there.
  [[ -n $root ]] && smi=(chroot "$root" nvidia-smi)
  [[ -n $root && $EUID != 0 ]] && smi=(env "LD_PRELOAD=$library" "$root/usr/bin/nvidia-smi")
  if [[ -n $root ]] || command -v nvidia-smi >/dev/null; then
    bounded smi "${smi[@]}" --query-gpu="$GPU_FIELDS" --format=csv
    bounded rows "${smi[@]}" --query-remapped-rows="$ROW_FIELDS" --format=csv
  fi
  # Programs outside Kubernetes that hold a GPU open: no drain ends them.
  timeout 20 find /proc/[0-9]*/fd -maxdepth 1 -lname '*/dev/nvidia[0-9]*' -printf '%h\n' | sort -u | while read -r held; do
    grep -q kubepods "${held%/fd}/cgroup" || fact holders "$(cut -d/ -f3 <<<"$held") $(cat "${held%/fd}/comm")"
  done
fi
true
