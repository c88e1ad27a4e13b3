# shellcheck shell=bash
# RKE2 applies every manifest again at each start, so another tool's chart values would keep replacing the site's.
# What a skipped file has made stays as it is.
for file in "$DATA_DIR"/server/manifests/*.y*ml; do
  if [[ -f $file && ${file##*/} != gpuyard-* ]] && grep -q '^kind:.*HelmChartConfig' "$file"; then touch "$file.skip"; fi
done
