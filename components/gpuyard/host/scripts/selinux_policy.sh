# shellcheck shell=bash
# RKE2's SELinux policy, which its tarball lacks. With ACTION=stage it only downloads.
through_proxy
dnf=(dnf -y --setopt=install_weak_deps=False)
if [[ -z $(dnf -y -q repoquery rke2-selinux </dev/null 2>>"$SETUP_LOG") ]]; then
  [[ -n $REPOSITORY ]] ||
    fail "[selinux-policy] the site is offline, and the host's repositories have no rke2-selinux. Add it to one."
  # Off for the host's own dnf, so that no update changes the policy under a running node.
  printf '[gpuyard-rke2-selinux]\nname=RKE2 SELinux policy\nenabled=0\nbaseurl=%s\ngpgcheck=1\ngpgkey=%s\n' \
    "$REPOSITORY" "$KEY" >/etc/yum.repos.d/gpuyard-rke2-selinux.repo
  dnf+=(--enablerepo=gpuyard-rke2-selinux)
fi
[[ $ACTION == install ]] || dnf+=(--downloadonly)
attempt selinux-policy "${dnf[@]}" install container-selinux rke2-selinux
