# shellcheck shell=bash
# Makes the request of `rke2 token rotate`, which takes the new token only on its command line. Stdin is curl's config.
#
# That request is also the only one that stores the password file in etcd, and RKE2 does not start again with a file
# that is newer than etcd's. So the agents' new token goes into the file first.
passwords=$DATA_DIR/server/cred/passwd
umask 077
cp -p "$passwords" "$passwords.before"
trap '(($? == 0)) || cp -p "$passwords.before" "$passwords"; rm -f "$passwords.before"' EXIT
{
  grep -v ',node,node,[^,]*$' "$passwords.before"
  printf '%s\n' "$AGENT_ENTRY"
} >"$passwords"
cp -p "$DATA_DIR/server/token" "$DATA_DIR/server/token-until-$(date -u +%Y%m%dT%H%M%SZ)"
curl -fsS --noproxy '*' --cacert "$DATA_DIR/server/tls/server-ca.crt" --config - --request PUT \
  https://localhost:9345/v1-rke2/token
