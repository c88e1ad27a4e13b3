# shellcheck shell=bash
# Puts stdin at TARGET, for root alone: whole, or not at all.
mkdir -p "${TARGET%/*}"
partial=$(mktemp "${TARGET%/*}/.gpuyard.XXXXXX")
trap 'rm -f "$partial"' EXIT
cat >"$partial"
[[ $(stat -c %s "$partial") == "$SIZE" ]] || fail "$TARGET did not arrive whole. Check the disk space, and run again."
sync "$partial"
mv -f "$partial" "$TARGET"
