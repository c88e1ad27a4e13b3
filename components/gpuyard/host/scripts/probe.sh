# shellcheck shell=bash
# Prints the host's facts as key=value lines, and changes nothing. Without root it prints those that it can read.
set +e

fact clock "$(date +%s)"
# shellcheck source=/dev/null
(. /etc/os-release && fact system "$ID-${VERSION_ID:-}")
fact machine "$(uname -m)"
fact kernel "$(uname -r)"
facts prepared <"$SETUP_FILE"
[[ -d /run/systemd/system ]] && fact systemd yes
for tool in $TOOLS; do
  command -v "$tool" >/dev/null || fact missing_tools "$tool"
done
# In one call, since each is slow. A unit's Id comes before its other properties.
# shellcheck disable=SC2086
systemctl show --property=Id,ActiveState,UnitFileState $UNITS | while IFS='=' read -r key value; do
  case $key in
  Id) unit=$value ;;
  ActiveState) fact units "${unit%.service} $value" ;;
  UnitFileState) [[ $value == enabled ]] && fact enabled_units "$unit" ;;
  esac
done
grep -qx ENABLED=yes /etc/ufw/ufw.conf && fact ufw yes
grep -qsE '^[^#]*interface-name:(cali|cilium|flannel)' /etc/NetworkManager/{NetworkManager.conf,conf.d/*.conf} &&
  fact cni_unmanaged yes
facts selinux </sys/fs/selinux/enforce
rpm -q --quiet rke2-selinux && fact selinux_policy yes
# shellcheck disable=SC2086
sysctl $SYSCTLS | while read -r key _ value; do fact sysctls "$key $value"; done
grep -q '^etcd:' /etc/passwd && grep -q '^etcd:' /etc/group && fact etcd_account yes
read -r anchor _ < <(trust_store) && fact trust_store yes && digest=$(sha256sum <"$anchor") && fact trusted "${digest%% *}"
for file in $POLICY_FILES; do
  if is_ours "$file"; then
    digest=$(sha256sum <"$file") && fact files "${digest%% *} $file"
  elif [[ -s $file ]]; then
    fact foreign_files "$file"
  fi
done
sed -nE 's/^\s*(\w+)\s*=.*/\1/p' "$ENVIRONMENT_FILE" | facts variables

ip -o address show scope global | while read -r _ _ _ address _; do fact addresses "${address%/*}"; done
[[ -n $(ip -4 route show default; ip -6 route show default) ]] && fact default_route yes
ss -Hltnp | while read -r _ _ _ address _ users; do
  program=${users#*\"}
  fact listeners "${address##*:} ${program%%\"*}"
done

for device in /sys/bus/pci/devices/*; do
  { read -r vendor <"$device/vendor" && read -r class <"$device/class" && read -r id <"$device/device"; } || continue
  # Only display and 3D controllers: NVSwitches and audio functions are NVIDIA's too, and so are virtual functions.
  [[ $vendor == 0x10de && $class == 0x030[02]* && ! -e $device/physfn ]] && fact gpus "${id#0x}"
done
[[ -e /proc/driver/nvidia/version ]] && fact driver_loaded yes

timeout 20 rke2 --version | { read -r _ _ version _ && fact rke2_version "$version"; }
rpm -q --quiet rke2-common && fact rke2_rpm yes
[[ -d $DATA_DIR/agent/etc || -d $DATA_DIR/server/db ]] && fact rke2_data yes
[[ -d $DATA_DIR/server/db/etcd/member/wal ]] && fact etcd_data yes
facts claim <"$CLAIM_FILE"
[[ -r /etc/rancher/rke2/config.yaml ]] && fact settings "$(grep -av '^server:' /etc/rancher/rke2/config.yaml | sha256sum)"
for file in /etc/rancher/rke2/config.yaml /etc/rancher/rke2/config.yaml.d/*.y*ml "$DATA_DIR"/server/manifests/gpuyard-*.yaml; do
  [[ -f $file ]] && digest=$(sha256sum <"$file") && fact files "${digest%% *} $file"
done

# All at once, under one deadline.
# shellcheck disable=SC2016
timeout 5 bash -c '
  while read -r address port; do
    [[ -n $port ]] && exec 3<>"/dev/tcp/$address/$port" && echo "open_ports=$address $port" &
  done
  wait' <<<"$TCP_TARGETS" &
# A balancer accepts connections with no server behind it, so only an answer shows that a cluster is there.
while read -r url; do
  [[ -n $url && $(curl -gskf --noproxy '*' --max-time 5 "$url/cacerts") == *CERTIFICATE* ]] && fact supervisors "$url" &
done <<<"$SUPERVISOR_URLS"
wait
