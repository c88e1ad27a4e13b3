# shellcheck shell=bash
# The driver and the toolkit through dnf. With ACTION=stage it picks the version, prints it and only downloads.
through_proxy
read -ra driver <<<"$DRIVER_PACKAGES"
mapfile -t others <<<"$OTHER_PACKAGES"
read -ra toolkit <<<"$TOOLKIT_PACKAGES"
dnf=(dnf -y --disableplugin=versionlock --setopt=install_weak_deps=False '--enablerepo=gpuyard-*')

# dnf refuses an id that it does not know. Of several, the shortest is the plain one, without -debug, -source or -eus.
if [[ -n $ALSO_FROM ]]; then
  also=$(dnf -q repolist --all </dev/null 2>>"$SETUP_LOG" | awk -v ids="^($ALSO_FROM)\$" \
    '$1 ~ ids && (!id || length($1) < length(id)) { id = $1 } END { print id }') || true
  [[ -z $also ]] || dnf+=("--enablerepo=$also")
fi

# Off for the host's own dnf, which would fail once an uploaded mirror is gone.
repository() { printf '[gpuyard-%s]\nname=NVIDIA %s\nenabled=0\nbaseurl=%s\ngpgkey=%s\n%s\n\n' "$1" "$1" "$2" "$3" "$4"; }

configure() {
  {
    [[ -z $CUDA_URL ]] || repository cuda "$CUDA_URL" "$CUDA_KEY" gpgcheck=1
    # NVIDIA signs this one's index, and not its packages.
    repository toolkit "$TOOLKIT_URL" "$TOOLKIT_KEY" $'gpgcheck=0\nrepo_gpgcheck=1'
  } >/etc/yum.repos.d/gpuyard-nvidia.repo
  if [[ -n $EPEL && -z $("${dnf[@]}" -q repoquery dkms 2>>"$SETUP_LOG") ]]; then
    attempt packages-unavailable "${dnf[@]}" install "$EPEL"
  fi
  if [[ -n $STREAM ]]; then
    attempt packages-unavailable "${dnf[@]}" module reset nvidia-driver
    attempt packages-unavailable "${dnf[@]}" module enable "nvidia-driver:$STREAM"
  fi
}

pick_version() {
  offered=$("${dnf[@]}" -q repoquery --queryformat '%{version}' "${driver[0]}" 2>>"$SETUP_LOG" | sort -uV) || true
  # One that is installed already comes last, and so wins: a branch does not move by itself.
  present=$(rpm -q --queryformat '%{VERSION}' "${driver[0]}") || present=
  exact=$(printf '%s\n' "$offered" "$present" | grep -E "^${VERSION//./\\.}(\.|\$)" | tail -n 1) ||
    fail "[packages-unavailable] the repositories have no ${driver[0]} $VERSION; they have: $(xargs <<<"${offered:-none}")." \
      "Correct gpu.driver.version, or the mirror."
  echo "$exact"
}

install_packages() {
  attempt "$1" "${dnf[@]}" --allowerasing "${@:2}" install "${driver[@]/%/-$exact}" "${others[@]}" \
    "${toolkit[@]/%/-$TOOLKIT_VERSION}" 'dnf-command(versionlock)'
}

if [[ $ACTION == stage ]]; then
  configure
  pick_version
  install_packages packages-unavailable --downloadonly
  exit
fi

exact=$VERSION
install_packages packages-failed
mapfile -t held < <(rpm -qa --queryformat '%{NAME} %{VERSION}\n' '*nvidia*' '*cuda*' | sed -n "s/ ${exact//./\\.}\$//p")
dnf -y versionlock delete "${held[@]}" "${toolkit[@]}" </dev/null &>>"$SETUP_LOG" || true # there may be no lock yet
attempt packages-failed dnf -y versionlock add "${held[@]}" "${toolkit[@]}"
if command -v dkms >/dev/null; then attempt packages-failed dkms autoinstall; fi
