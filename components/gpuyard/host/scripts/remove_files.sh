# shellcheck shell=bash
mapfile -t paths <<<"$FILES"
rm -f -- "${paths[@]}"
