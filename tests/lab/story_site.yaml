# The hosts that the day-two stories run on. For your own, copy this and change all but the hosts' names.
# The stories add the site's name, its servers and its pools.
ssh:
  user: ops
  keyFile: ~/.ssh/id_ed25519
rke2:
  version: v1.35.7+rke2r1
  endpoint: {address: 192.0.2.10, vip: true}   # a free address on the network of the servers and gpu-03
hosts:
  cp-1: {address: 192.0.2.11, kind: vm}
  cp-2: {address: 192.0.2.12, kind: vm}
  cp-3: {address: 192.0.2.13, kind: vm}
  app-1: {address: 192.0.2.15, kind: vm}
  # Leave `gpus` out of all three to run the stories without GPUs.
  gpu-01: {address: 192.0.2.21, kind: metal, gpus: {model: h100-80gb, count: 8}}
  gpu-02: {address: 192.0.2.22, kind: metal, gpus: {model: h100-80gb, count: 8}}
  gpu-03: {address: 192.0.2.23, kind: metal, gpus: {model: h100-80gb, count: 8}}
