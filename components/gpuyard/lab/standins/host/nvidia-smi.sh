#!/bin/bash
# Lists the cards that the module has, and fails as the real one does without a module or with another's library.
loaded=$(grep -soE '[0-9]{3}\.[0-9.]+' /proc/driver/nvidia/version) || {
  echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver." && exit 9
}
library=$(readlink -e "${LD_PRELOAD:-}" /usr/lib{64,/x86_64-linux-gnu}/libnvidia-ml.so.1)
[[ $library == *".so.$loaded" ]] || { echo "Failed to initialize NVML: Driver/library version mismatch" && exit 18; }
fields=${1#--query-*=}
echo "${fields//,/, }"
index=0
links=(/sys/bus/pci/devices/*/driver) next=0
for driver in $(readlink "${links[@]}"); do
  device=${links[next++]%/driver}
  [[ $driver == */nvidia ]] || continue
  case $1 in
  --query-gpu=*) echo "$((index++)), $(<"$device/product")" ;;
  --query-remapped-rows=*) echo "0, No, No" ;;
  esac
done
