# shellcheck shell=bash
# Finds what would fail a restore, while the cluster is still untouched.
[[ -s $FILE ]] || fail "[no-snapshot] $FILE is missing or empty."
[[ $FILE != *.zip ]] || exit 0

# etcd ends a snapshot with the SHA-256 of the rest.
expected=$(tail -c 32 "$FILE" | od -An -v -tx1 | tr -d ' \n')
[[ $(head -c -32 "$FILE" | sha256sum) == "$expected "* ]] ||
  fail "[snapshot-damaged] $FILE is not a whole etcd snapshot. Choose another."
grep -qaFf <(printf '%s\n' "$BOOTSTRAP_KEY") "$FILE" ||
  fail "[snapshot-token] $FILE is of another cluster, or from before the tokens were rotated. Choose a later one."
