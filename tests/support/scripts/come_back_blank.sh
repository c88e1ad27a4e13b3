#!/bin/bash
# As if the host had been rebuilt.
PATH=$PATH:/opt/rke2/bin
if command -v rke2-uninstall.sh >/dev/null; then rke2-uninstall.sh >/dev/null 2>&1; fi
ip -o address show to "$1" | while read -r _ link _ address _; do ip address delete "$address" dev "$link"; done
systemctl start ssh.service 2>/dev/null || systemctl start sshd.service
