# shellcheck shell=bash
# Makes the request of `rke2 token rotate`, which takes the new token only on its command line. Stdin is curl's config.
#
# That request is also the only one that stores the password file in etcd, and RKE2 does not start again with a file
# that is newer than etcd's. So the agents' new token goes into the file first.
cd "$DATA_DIR/server" || exit
umask 077
kept=$(mktemp -d .gpuyard.XXXXXX)
cp -p token cred/passwd "$kept"
trap '(($? == 0)) || { cp -p "$kept/passwd" cred/passwd && cp -p "$kept/token" token; }; rm -r "$kept"' EXIT
{
  grep -v ',node,node,[^,]*$' "$kept/passwd"
  printf '%s\n' "$AGENT_ENTRY"
} >cred/passwd
curl -fsS --noproxy '*' --cacert tls/server-ca.crt --config - --request PUT https://localhost:9345/v1-rke2/token
