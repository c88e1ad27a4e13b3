# shellcheck shell=bash
eval "$COMMAND"
