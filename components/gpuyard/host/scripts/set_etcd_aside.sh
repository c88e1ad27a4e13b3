# shellcheck shell=bash
# Without etcd's data a server joins anew. Its snapshots, beside that data, stay.
etcd=$DATA_DIR/server/db/etcd
[[ ! -d $etcd ]] || mv -T "$etcd" "$etcd-old-$(date +%s)"
