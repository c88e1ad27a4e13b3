#!/bin/sh
# Like the real one, it gives no pod the time to tidy up.
systemctl stop rke2-server rke2-agent
systemctl kill --signal=KILL 'pod-*'
systemctl stop 'pod-*'
