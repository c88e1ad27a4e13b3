# shellcheck shell=bash
mkdir -p "${TARGET%/*}"
curl -gfsSL --retry 2 --retry-max-time "$SECONDS_ALLOWED" --connect-timeout 20 --max-time "$SECONDS_ALLOWED" \
  -o "$TARGET" "$URL" ||
  fail "[download-failed] the host cannot download $URL. Check rke2.version, or give it a mirror in mirrors.rke2."
