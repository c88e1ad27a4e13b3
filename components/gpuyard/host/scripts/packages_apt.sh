# shellcheck shell=bash
# The driver and the toolkit through apt. With ACTION=stage it picks the version, prints it and only downloads.
#
# NVIDIA's repositories and our pins are in a private configuration, so the host's own apt never upgrades from them.
through_proxy
home=/var/lib/gpuyard/apt
export APT_CONFIG=$home/apt.conf DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
ours='nvidia|cuda|^libnv|nvctrl'
read -ra driver <<<"$DRIVER_PACKAGES"
mapfile -t others <<<"$OTHER_PACKAGES"
read -ra toolkit <<<"$TOOLKIT_PACKAGES"
apt=(apt-get -qy --no-install-recommends --allow-downgrades)

installed() { dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n' | sed -n 's/^installed //p'; }

add_repository() {
  attempt packages-unavailable curl -gfsSL --retry 2 --connect-timeout 20 --max-time 120 -o "$home/$1.asc" "$3"
  echo "deb [signed-by=$home/$1.asc] $2 /" >"$home/sources/gpuyard-$1.list"
}

# apt refuses one repository under two keys. An entry is a line of a .list, and a stanza of a .sources.
without_nvidia() {
  local comments='s/#.*//' separator='\n'
  [[ $1 == *.list ]] || comments='/^#/d; s/^\s+$//' separator=
  sed -E "$comments" "$1" | awk -v RS="$separator" -v ORS='\n\n' -v cuda="$CUDA_URL" -v toolkit="$TOOLKIT_URL" \
    '!index($0, cuda) && !index($0, toolkit) && !/download\.nvidia\.com|nvidia\.github\.io/'
}

configure() {
  rm -rf $home/sources
  mkdir -p $home/{sources,lists/partial,cache/archives/partial}
  cat >$APT_CONFIG <<CONFIG
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$home/sources";
Dir::Etc::Preferences "$home/preferences";
Dir::State::Lists "$home/lists";
Dir::Cache "$home/cache";
DPkg::Lock::Timeout "900";
DPkg::Options { "--force-confdef"; "--force-confold"; };
CONFIG
  : >$home/preferences
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ -f $file ]] || continue
    without_nvidia "$file" |
      sed -E "/^(deb |Components:).* main( |\$)/ s/ main( |\$)/ main $ALSO_FROM /" >"$home/sources/host-${file##*/}"
  done
  add_repository cuda "$CUDA_URL" "$CUDA_KEY"
  add_repository toolkit "$TOOLKIT_URL" "$TOOLKIT_KEY"
  # One of the host's own sources may be down, and not be needed.
  apt-get -q update </dev/null >>"$SETUP_LOG" 2>&1 || true
}

pick_version() {
  offered=$(apt-cache madison "${driver[0]}" | cut -d'|' -f2 | sed -E 's/^ *([0-9]+:)?//; s/-.*//' | sort -uV)
  # One that is installed already comes last, and so wins: a branch does not move by itself.
  present=$(installed | sed -nE "s/^${driver[0]} ([0-9]+:)?([0-9.]+)-.*/\2/p")
  exact=$(printf '%s\n' "$offered" "$present" | grep -E "^${VERSION//./\\.}(\.|\$)" | tail -n 1) ||
    fail "[packages-unavailable] $CUDA_URL has no ${driver[0]} $VERSION; it has: $(xargs <<<"${offered:-none}")." \
      "Correct gpu.driver.version, or the mirror."$'\n'"$(grep '^[EW]:' "$SETUP_LOG" | tail -n 4)"
  printf 'Package: /%s/\nPin: version /^([0-9]+:)?%s-/\nPin-Priority: 1001\n\n' "$ours" "${exact//./\\.}" >$home/preferences
  [[ ! -f /etc/apt/preferences ]] || cat /etc/apt/preferences >>$home/preferences
  echo "$exact"
}

# The driver's are known by their version too: a kernel may have "nvidia" in its name.
our_holds() {
  dpkg-query -W -f '${db:Status-Want} ${Package} ${Version}\n' | sed -n 's/^hold //p' |
    grep -E "^\S*($ours)\S* ([0-9]+:)?[0-9]{3}\.|^(${TOOLKIT_PACKAGES// /|}) " | cut -d' ' -f1 || true
}

# Until the script ends, however it does.
lift_our_holds() {
  lifted=$(our_holds)
  [[ -n $lifted ]] || return 0
  # apt-get waits for dpkg's lock, and apt-mark does not.
  apt-get -q check </dev/null &>>"$SETUP_LOG" || true
  trap 'installed | cut -d" " -f1 | grep -xF "$lifted" | xargs -r apt-mark hold &>>"$SETUP_LOG" || true' EXIT
  # shellcheck disable=SC2086
  attempt packages-failed apt-mark unhold $lifted
}

# What is installed stays as it is: newer headers would bring a newer kernel.
missing_others() {
  local present name series its
  present=$(installed)
  for name in "${others[@]}"; do grep -q "^$name " <<<"$present" || echo "$name"; done
  # With each of the host's kernel series, its headers: DKMS needs them for every later kernel too.
  sed -nE 's/^linux-image-([a-z])/\1/p' <<<"$present" | while read -r series its; do
    name=linux-headers-$series
    if ! grep -q "^$name " <<<"$present" && [[ $(apt-cache madison "$name") == *" $its |"* ]]; then
      echo "$name=$its"
    fi
  done
}

install_packages() {
  mapfile -t missing < <(missing_others)
  attempt "$1" "${apt[@]}" "${@:2}" install "${driver[@]}" "${missing[@]}" "${toolkit[@]/%/=$TOOLKIT_VERSION}"
}

# What still fails is apt's to mend or to report.
configure_pending() { dpkg --force-confdef --force-confold --configure --pending </dev/null &>>"$SETUP_LOG" || true; }

# apt installs nothing by name while an earlier install is half done.
finish_interrupted() {
  configure_pending
  lift_our_holds
  attempt packages-failed "${apt[@]}" --fix-broken install
}

if [[ $ACTION == stage ]]; then
  configure
  pick_version
  [[ -z $UNFINISHED ]] || finish_interrupted
  # The node may still run jobs, so our holds are lifted only in a copy of dpkg's state.
  awk -v RS= -v ORS='\n\n' -v names=" $(our_holds | xargs) " \
    'index(names, " " $2 " ") { sub(/\nStatus: hold /, "\nStatus: install ") } 1' /var/lib/dpkg/status >$home/status
  install_packages packages-unavailable --download-only -o Dir::State::status=$home/status
  exit
fi

exact=$VERSION
configure_pending
lift_our_holds
install_packages packages-failed
held=$(installed | grep -E "^\S*($ours)\S* ([0-9]+:)?${exact//./\\.}-" | cut -d' ' -f1 || true)
grep -qx "${driver[0]}" <<<"$held" || fail "[packages-failed] apt did not install ${driver[0]} $exact. See $SETUP_LOG on the host."
# shellcheck disable=SC2086
attempt packages-failed apt-mark hold $held "${toolkit[@]}"
attempt packages-failed dkms autoinstall
apt-get clean
