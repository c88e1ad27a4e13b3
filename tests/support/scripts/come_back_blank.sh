#!/bin/bash
# As if the host had been rebuilt.
PATH=$PATH:/opt/rke2/bin
if command -v rke2-uninstall.sh >/dev/null; then rke2-uninstall.sh >/dev/null 2>&1; fi
systemctl start ssh.service 2>/dev/null || systemctl start sshd.service
