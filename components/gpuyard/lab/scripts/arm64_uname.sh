#!/bin/sh
# The processor is the machine's own; only the name is arm64's.
if [ "$*" = -m ]; then echo aarch64; else exec /usr/bin/uname "$@"; fi
