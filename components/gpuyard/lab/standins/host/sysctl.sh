#!/bin/bash
# A host shares this machine's kernel, so its settings are kept in files, and start at Linux's defaults.
set -euo pipefail
store=/opt/lab/sysctl
declare -A defaults=([vm.overcommit_memory]=0 [vm.panic_on_oom]=0 [kernel.panic]=0 [kernel.panic_on_oops]=0
  [kernel.keys.root_maxkeys]=1000000 [kernel.keys.root_maxbytes]=25000000)
put() { mkdir -p $store && echo "${1#*=}" >"$store/${1%%=*}"; }
get() { if [[ -e $store/$1 ]]; then cat "$store/$1"; else echo "${defaults[$1]?cannot stat /proc/sys/${1//.//}}"; fi; }
[[ $1 != -q ]] || shift
case $1 in
[a-z]*) for key; do echo -n "$key = " && get "$key"; done ;;
-n) get "$2" ;;
-w) put "$2" ;;
-p) sed -E '/^\s*([#;]|$)/d; s/\s*=\s*/=/' "$2" | while read -r line; do put "$line"; done ;;
*) echo "the stand-in does not implement: sysctl $*" >&2 && exit 1 ;;
esac
