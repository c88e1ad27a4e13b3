#!/bin/sh
exec "$GPUYARD_LAB_PYTHON" -P -m gpuyard.lab.standins.command_plugin "$@"
