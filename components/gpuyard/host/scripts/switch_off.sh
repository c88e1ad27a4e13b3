# shellcheck shell=bash
read -ra names <<<"$UNITS"
systemctl disable --now --quiet "${names[@]}"
