# shellcheck shell=bash
# Without etcd's data a server joins anew; and it would refuse keys that are older than its own. Its snapshots stay.
cd "$DATA_DIR/server" 2>/dev/null || exit 0
for folder in db/etcd cred tls; do
  [[ ! -d $folder ]] || mv -T "$folder" "$folder-old-$(date +%s)"
done
