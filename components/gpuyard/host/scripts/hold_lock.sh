# shellcheck shell=bash
# Holds the host's lock until stdin ends or falls silent.
lock=/run/gpuyard.lock
exec 9>>"$lock"
flock -w 30 9 || fail "[host-busy] another run is working on this host: $(cat "$lock"). Let it finish, then run again."
printf '%s\n' "$HOLDER" >"$lock"
echo locked
while read -r -t 90 _; do :; done
