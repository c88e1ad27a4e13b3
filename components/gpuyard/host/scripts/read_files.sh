# shellcheck shell=bash
# Prints each of FILES that exists, and the YAML files in FOLDER, as its content in base64 and its path.
mapfile -t paths <<<"$FILES"
[[ -z $FOLDER ]] || paths+=("$FOLDER"/*.y*ml)
for file in "${paths[@]}"; do
  if [[ -f $file ]]; then printf '%s %s\n' "$(base64 -w 0 <"$file")" "$file"; fi
done
