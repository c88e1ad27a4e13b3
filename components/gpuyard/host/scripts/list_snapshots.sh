# shellcheck shell=bash
[[ ! -d $FOLDER ]] || find "$FOLDER/" -maxdepth 1 -type f ! -name '.*' ! -name '*.part' -printf '%Ts %s %f\n'
