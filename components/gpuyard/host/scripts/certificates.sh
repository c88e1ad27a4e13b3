# shellcheck shell=bash
# Prints the first certificate of each of RKE2's files, and never a key.
for file in "$DATA_DIR"/{agent,server/tls,server/tls/etcd}/*.crt; do
  [[ ! -r $file ]] || fact certificates "$file $(sed -n '/^-----BEGIN CERTIFICATE/,/^-----END/{/^-----END/q;/^-----/!p}' "$file" | tr -d '\r\n')"
done
