#!/bin/bash
# The bundle that curl and apt read, of the local CAs alone: a lab has no use for public ones.
set -euo pipefail
mkdir -p /etc/ssl/certs /usr/local/share/ca-certificates
find /usr/local/share/ca-certificates -name '*.crt' -exec cat {} + >/etc/ssl/certs/ca-certificates.crt
