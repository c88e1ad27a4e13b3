# shellcheck shell=bash
cloud-init status --long || true
