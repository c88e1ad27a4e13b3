# shellcheck shell=bash
through_proxy
mkdir -p "${TARGET%/*}"
curl -gfsSL --retry 2 --retry-max-time "$SECONDS_ALLOWED" --connect-timeout 20 --max-time "$SECONDS_ALLOWED" \
  -o "$TARGET" "$URL" ||
  fail "[download-failed] the host cannot download $URL. Check rke2.version, proxy and caFiles, or give it a mirror in mirrors.rke2."
