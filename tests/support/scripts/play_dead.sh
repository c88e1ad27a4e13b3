#!/bin/bash
# The host stops serving and takes no new login. One that is open already can still bring it back.
PATH=$PATH:/opt/rke2/bin
rke2-killall.sh >/dev/null 2>&1
ip -o address show to "$1" | while read -r _ link _ address _; do ip address delete "$address" dev "$link"; done
for unit in ssh.socket ssh.service sshd.service; do systemctl stop $unit 2>/dev/null; done
exit 0
