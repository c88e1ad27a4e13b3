# shellcheck shell=bash
echo "$EUID"
