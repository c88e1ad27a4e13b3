# shellcheck shell=bash
# What RKE2's CIS profile does not start without.
# Only this file: loading all of them again would undo what the CNI has set.
said=$(sysctl -q -p "$SYSCTL_FILE" 2>&1) || fail "[cis-unprepared] the kernel refuses a setting of $SYSCTL_FILE: $said"
[[ $ROLE == server ]] || exit 0
# RKE2 reads these two files, and asks no directory service.
grep -q '^etcd:' /etc/group || groupadd --system etcd ||
  fail "[cis-unprepared] the group etcd cannot be made. Add it to /etc/group."
grep -q '^etcd:' /etc/passwd || useradd --system --gid etcd --no-create-home --shell /sbin/nologin etcd ||
  fail "[cis-unprepared] the user etcd cannot be made. Add it to /etc/passwd."
