#!/bin/sh
# OpenSSH takes a password only from a terminal or from a program like this one.
printf '%s\n' "$GPUYARD_SSH_PASSWORD"
