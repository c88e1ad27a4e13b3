# shellcheck shell=bash
# Verifies the files in STAGING against their checksums, and removes them if they fail.
cd "$STAGING" || exit
trap '(($? == 0)) || rm -rf "$STAGING"' EXIT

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
