# shellcheck shell=bash
# Makes AUTHORITIES our part of the system's trust store, which curl, apt, dnf, RKE2 and containerd all read.
read -r anchor update option < <(trust_store) || fail "[missing-tools] it has no trust store. Install ca-certificates."
rm -f "$anchor"
if [[ -n $AUTHORITIES ]]; then
  mkdir -p "${anchor%/*}"
  printf %s "$AUTHORITIES" >"$anchor"
fi
said=$("$update" "$option" 2>&1 </dev/null) || { rm -f "$anchor" && fail "[trust-failed] $update failed: $said"; }
