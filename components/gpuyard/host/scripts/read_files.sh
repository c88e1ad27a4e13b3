# shellcheck shell=bash
# Prints each of FILES that exists, and the YAML files in FOLDER, as its content in base64 and its path.
mapfile -t files <<<"$FILES"
[[ -z $FOLDER ]] || files+=("$FOLDER"/*.y*ml)
for file in "${files[@]}"; do
  if [[ -f $file ]]; then printf '%s %s\n' "$(base64 -w 0 <"$file")" "$file"; fi
done
