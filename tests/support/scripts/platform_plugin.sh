#!/bin/sh
exec "$GPUYARD_LAB_PYTHON" -m support.platform_plugin "${0##*-}"
