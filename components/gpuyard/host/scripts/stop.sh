# shellcheck shell=bash
if systemctl cat "$UNIT" &>/dev/null; then systemctl disable --quiet --now "$UNIT"; fi
