# shellcheck shell=bash
# Has the running firewalld follow our files: all of them with RELOAD, and otherwise only the entries of SETS.
firewall() {
  firewall-cmd "$@" </dev/null ||
    fail "[firewall-failed] firewall-cmd $* failed. See \`firewall-cmd --check-config\`, and reload it by hand."
}
if [[ -n $RELOAD ]]; then
  # After a reload that fails, firewalld falls back to rules that may keep us out.
  firewall --check-config
  firewall --reload
  exit
fi
while read -r name wanted; do
  present=$(firewall --ipset="$name" --get-entries | xargs)
  # Removals go first: a set takes no entry that overlaps another.
  for entry in $present; do [[ " $wanted " == *" $entry "* ]] || firewall --ipset="$name" --remove-entry="$entry"; done
  for entry in $wanted; do [[ " $present " == *" $entry "* ]] || firewall --ipset="$name" --add-entry="$entry"; done
done <<<"$SETS"
