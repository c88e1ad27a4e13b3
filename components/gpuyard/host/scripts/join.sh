# shellcheck shell=bash
# Makes a new machine an agent, at its first boot. Each run_NAME is the script of that name.
# shellcheck disable=SC2034 # they read these variables
# shellcheck source=/dev/null
source "$1"

# First, since Karpenter would delete a node that it cannot match to its claim.
if [[ -n $PROVIDER_ID ]]; then
  id=$(cloud-init query --format "$PROVIDER_ID" </dev/null) || id=
  [[ $id =~ ^[[:graph:]]+$ && $id != *CI_MISSING_JINJA_VAR* && $id != *[\"\\]* ]] ||
    fail "[no-provider-id] $PROVIDER_ID gives \"$id\" here. See \`cloud-init query --all\`, and set karpenter.cloudInit.providerId."
  printf 'kubelet-arg+: ["provider-id=%s"]\n' "$id" >"$PROVIDER_ID_FILE"
fi

if [[ -n $CA_FILE ]]; then AUTHORITIES=$(tail -n +2 "$CA_FILE")$'\n' run_trust; fi

if [[ $(rke2 --version 2>/dev/null) != "rke2 version $VERSION "* ]]; then
  [[ -n $SOURCE ]] ||
    fail "[wrong-release] its image lacks RKE2 $VERSION, and it may download none. Set karpenter.cloudInit.rke2Url."
  arch=amd64
  [[ $(uname -m) != aarch64 ]] || arch=arm64
  TARBALL=${TARBALL/ARCH/$arch} CHECKSUMS=${CHECKSUMS/ARCH/$arch} IMAGES=
  for name in "$CHECKSUMS" "$TARBALL"; do URL=$SOURCE/$name TARGET=$STAGING/$name run_download; done
  run_verify
  run_install
fi

if [[ -n $SYSCTL_FILE ]]; then run_cis; fi
if [[ -n $SELINUX ]]; then
  [[ $SELINUX != enforcing || $(cat /sys/fs/selinux/enforce 2>/dev/null) == 1 ]] ||
    fail "[selinux-off] its image does not enforce SELinux, and the site says enforcing."
  if [[ -e /sys/fs/selinux/enforce ]]; then
    rpm -q --quiet rke2-selinux || ACTION=install run_selinux_policy
    run_selinux_labels
  fi
fi
if systemctl is-active --quiet NetworkManager; then run_network_manager; fi
for unit in $RIVALS; do
  if systemctl is-enabled --quiet "$unit" 2>/dev/null || systemctl is-active --quiet "$unit"; then
    UNITS=$unit run_switch_off
  fi
done
if [[ $FIREWALL == manage ]] && systemctl is-active --quiet firewalld; then RELOAD=yes run_firewall; fi
run_start
