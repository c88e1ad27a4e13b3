# shellcheck shell=bash
# Stopping the unit alone would leave etcd and the API server running.
RKE2_DATA_DIR=$DATA_DIR rke2-killall.sh </dev/null >/dev/null
drop_address "$VIP"
