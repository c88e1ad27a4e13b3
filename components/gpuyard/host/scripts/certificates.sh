# shellcheck shell=bash
# Prints the first certificate of each of RKE2's files, and never a key.
for file in "$DATA_DIR"/{agent,server/tls,server/tls/etcd}/*.crt; do
  [[ -r $file && $(<"$file") =~ -----BEGIN\ CERTIFICATE-----([^-]*)-----END ]] || continue
  fact certificates "$file ${BASH_REMATCH[1]//[$'\r\n']/}"
done
