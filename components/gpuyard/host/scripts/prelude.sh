# shellcheck shell=bash
# Comes before every script that runs on a host.
set -euo pipefail
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rke2/bin
umask 022

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

fact() { printf '%s=%s\n' "$1" "$2"; }
facts() { while IFS= read -r line || [[ -n $line ]]; do fact "$1" "$line"; done; }

# It is in /run, so it outlasts a killed run and ends with the reboot.
# shellcheck disable=SC2034
REBOOT_MARK=/run/gpuyard-reboot

SETUP_LOG=/var/log/gpuyard-setup.log

# Runs a long command into the log. If it fails, so does the script, with this code and the log's end.
attempt() {
  local code=$1 && shift
  "$@" </dev/null >>$SETUP_LOG 2>&1 ||
    fail "[$code] $1 failed. $SETUP_LOG on the host ends:"$'\n'"$(tail -n 6 $SETUP_LOG)"
}

# For the downloads of this script, and of all that it starts.
through_proxy() {
  [[ -n ${PROXY:-} ]] || return 0
  export http_proxy=$PROXY https_proxy=$PROXY no_proxy=$DIRECT HTTP_PROXY=$PROXY HTTPS_PROXY=$PROXY NO_PROXY=$DIRECT
}

is_ours() { [[ -f $1 && $(head -n 1 "$1") == *"$MARK"* ]]; }

# Prints the file for our CAs, and the command that reads it; nothing where there is no trust store.
trust_store() {
  if command -v update-ca-trust >/dev/null; then
    echo /etc/pki/ca-trust/source/anchors/gpuyard.crt update-ca-trust extract
  elif command -v update-ca-certificates >/dev/null; then
    # Without --fresh it would keep a CA that has gone, or changed under the same name.
    echo /usr/local/share/ca-certificates/gpuyard.crt update-ca-certificates --fresh
  fi
}

# kube-vip gives its address up when it is stopped, but not when it is killed.
drop_address() {
  ip -o address show | while read -r _ link _ address _; do
    if [[ ${address%/*} == "$1" ]]; then ip address delete "$address" dev "$link"; fi
  done
}
