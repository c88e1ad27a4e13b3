# shellcheck shell=bash
# Makes this halted server the only member of a cluster that holds SNAPSHOT.
log=/var/log/gpuyard-restore.log
# The unit's own environment, for its proxy. A file takes the output, since RKE2's children outlive it.
systemd-run --quiet --wait --collect --setenv=HOME=/root --property=StandardOutput=truncate:$log \
  --property=EnvironmentFile=-/etc/default/rke2-server --property=EnvironmentFile=-/etc/sysconfig/rke2-server \
  --property=RuntimeMaxSec="$SECONDS_ALLOWED" --property=Delegate=yes --property=KillMode=process \
  "$(command -v rke2)" server --cluster-reset --cluster-reset-restore-path="${SNAPSHOT//$/\$\$}" --etcd-s3="$FROM_S3" ||
  grep -q "membership has been reset" $log || fail "$(tail -n 6 $log)"
