# shellcheck shell=bash
# tar and mv leave files with other labels than the policy's, and RKE2 would then run unconfined.
restorecon -R -i /etc/systemd/system/rke2* /usr/local/lib/systemd/system/rke2* /usr/local/bin/rke2* /opt/rke2 "$DATA_DIR"
