# shellcheck shell=bash
# Makes this halted server the only member of a cluster that holds SNAPSHOT. If that fails, it gets its own data back.
log=/var/log/gpuyard-restore.log
db=$DATA_DIR/server/db
began=$(date +%s)

# The unit's own variables, for its proxy.
variables=()
for file in /etc/default/rke2-server /etc/sysconfig/rke2-server; do
  [[ ! -f $file ]] || mapfile -t -O "${#variables[@]}" variables < <(grep '^[A-Za-z_]*=' "$file" | tr -d "\"'")
done
(
  for variable in "${variables[@]}"; do export "${variable?}"; done
  timeout "$SECONDS_ALLOWED" rke2 server --cluster-reset --cluster-reset-restore-path="$SNAPSHOT" --etcd-s3="$FROM_S3"
) </dev/null >$log 2>&1 || true

# RKE2 ends with status 0 after some failures, too.
if ! grep -q "membership has been reset" $log; then
  RKE2_DATA_DIR=$DATA_DIR rke2-killall.sh </dev/null &>/dev/null || true
  for old in "$db"/etcd-old-*; do
    if [[ -d $old && ${old##*-} =~ ^[0-9]+$ ]] && ((${old##*-} >= began)); then
      rm -rf "$db/etcd" && mv -T "$old" "$db/etcd"
    fi
  done
  rm -f "$db/reset-flag"
  fail "$(tail -n 6 $log)"
fi
