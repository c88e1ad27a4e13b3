# shellcheck shell=bash
PATH=$PATH:/opt/rke2/bin rke2 etcd-snapshot save --name "$NAME"
