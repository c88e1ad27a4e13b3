# shellcheck shell=bash
# Runs the user's script in FILE: by its own first line, or else with bash.
trap 'rm -f "$FILE"' EXIT
read -r first <"$FILE" || true
program=(bash)
# Not by executing the file: its folder may be mounted noexec.
[[ $first != '#!'* ]] || read -ra program <<<"${first#'#!'}"
through_proxy
cd /
GPUYARD_REBOOT=$REBOOT_MARK GPUYARD_NODE=$NODE timeout -k 10 "$SECONDS_ALLOWED" "${program[@]}" "$FILE" </dev/null >>"$SETUP_LOG" 2>&1 ||
  fail "[script-failed] $NAME ended with status $? (124 is prepare.timeout). $SETUP_LOG on the host ends:"$'\n'"$(tail -n 6 "$SETUP_LOG")"
