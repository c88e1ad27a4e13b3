#!/bin/sh
# Runs the Python that runs the program. Its path is no Command's input, or each checkout would change every node.
exec "$(cat "$0.path")" -P "$@"
