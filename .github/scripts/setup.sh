#!/bin/bash
set -euo pipefail

# A project from `gpuyard init` has requirements; gpuyard's own repository has a Makefile.
if [[ -f requirements.txt ]]; then
  python -m venv .venv
  .venv/bin/pip install --quiet --requirement requirements.txt
else
  make setup
fi
echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
