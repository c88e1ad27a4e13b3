# shellcheck shell=bash
systemctl stop "$UNIT"
rke2 certificate rotate --data-dir "$DATA_DIR"
