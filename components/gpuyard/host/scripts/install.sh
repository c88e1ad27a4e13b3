# shellcheck shell=bash
# Installs the verified files in STAGING. Starts nothing: a running RKE2 keeps its old binary.
cd "$STAGING" || exit
trap 'rm -rf "$STAGING"' EXIT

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
