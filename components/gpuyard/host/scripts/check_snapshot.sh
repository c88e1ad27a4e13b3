# shellcheck shell=bash
# Finds what would fail a restore, while the cluster is still untouched. Prints the file to restore.
[[ -s $FILE ]] || fail "[no-snapshot] $FILE is missing or empty."
# Some releases of RKE2 cannot find a compressed one by its path.
if [[ $(head -c 2 "$FILE" | tr -d '\0') == PK ]]; then
  (umask 077 && gzip -dc <"$FILE" >"$UNPACKED") || fail "[snapshot-damaged] $FILE cannot be unpacked. Choose another."
  FILE=$UNPACKED
fi

# etcd ends a snapshot with the SHA-256 of the rest.
expected=$(tail -c 32 "$FILE" | od -An -v -tx1 | tr -d ' \n')
[[ $(head -c -32 "$FILE" | sha256sum) == "$expected "* ]] ||
  fail "[snapshot-damaged] $FILE is not a whole etcd snapshot. Choose another."
grep -qaFf <(printf '%s\n' "$BOOTSTRAP_KEY") "$FILE" ||
  fail "[snapshot-token] $FILE is of another cluster, or from before the tokens were rotated. Choose a later one;" \
    "or give the tokens of its time as rke2.token and rke2.agentToken. Each server keeps them in server/tokens-until-*."
printf '%s\n' "$FILE"
