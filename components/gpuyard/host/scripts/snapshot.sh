# shellcheck shell=bash
rke2 etcd-snapshot save --name "$NAME"
