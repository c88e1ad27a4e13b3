# shellcheck shell=bash
mapfile -t files <<<"$FILES"
rm -f -- "${files[@]}"
