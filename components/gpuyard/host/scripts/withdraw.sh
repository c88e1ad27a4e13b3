# shellcheck shell=bash
# Removes those of FILES that are ours, and our CAs: RKE2's uninstall script knows of neither.
while read -r file; do
  if is_ours "$file"; then
    rm -f "$file"
    [[ $file != /etc/firewalld/* ]] || reload=yes
  fi
done <<<"$FILES"
if [[ -n ${reload:-} ]] && systemctl is-active --quiet firewalld; then firewall-cmd --reload </dev/null; fi
if read -r anchor update option < <(trust_store) && [[ -f $anchor ]]; then
  rm -f "$anchor"
  "$update" "$option" </dev/null
fi
