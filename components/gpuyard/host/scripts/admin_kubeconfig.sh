# shellcheck shell=bash
cat /etc/rancher/rke2/rke2.yaml
