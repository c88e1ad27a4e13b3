# shellcheck shell=bash
# Verifies the files in STAGING against their checksums, and only then installs them. Starts nothing.
cd "$STAGING" || exit
trap 'rm -rf "$STAGING"' EXIT

for file in "$TARBALL" $IMAGES; do
  expected=""
  while read -r digest name || [[ -n $digest ]]; do
    name=${name%$'\r'}
    if [[ ${name#\*} == "$file" ]]; then expected=$digest; fi
  done <"$CHECKSUMS"
  actual=$(sha256sum <"$file")
  [[ ${actual%% *} == "$expected" ]] ||
    fail "[checksum-mismatch] $file has SHA-256 ${actual%% *}, but $CHECKSUMS says ${expected:-nothing of it}." \
      "Nothing was installed. Replace the file in $SOURCE."
done

tar -xzf "$TARBALL" bin/rke2
found=$(bin/rke2 --version)
[[ $found == "rke2 version $VERSION "* ]] ||
  fail "[wrong-release] $SOURCE holds ${found%%$'\n'*}, not $VERSION. Nothing was installed."

# As RKE2's own installer does: systemd may look for units before a separate /usr/local is mounted.
prefix=/usr/local
if mountpoint -q $prefix || [[ ! -w $prefix ]]; then prefix=/opt/rke2; fi
mkdir -p $prefix/bin
tar -xzf "$TARBALL" -C $prefix --no-overwrite-dir --no-same-owner --exclude=bin/rke2
if [[ $prefix != /usr/local ]]; then
  sed -i "s|/usr/local|$prefix|" $prefix/lib/systemd/system/rke2-*.service $prefix/bin/rke2-uninstall.sh
  mv -f $prefix/lib/systemd/system/rke2-*.service /etc/systemd/system/
fi
for file in $IMAGES; do
  mkdir -p "$DATA_DIR/agent/images"
  mv -f "$file" "$DATA_DIR/agent/images/"
done
systemctl daemon-reload

# The binary goes last and in one move, so its version says that the rest is in place.
install -m 755 bin/rke2 $prefix/bin/.rke2
mv -f $prefix/bin/.rke2 $prefix/bin/rke2
