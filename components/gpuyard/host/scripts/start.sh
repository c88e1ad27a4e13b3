# shellcheck shell=bash
# The unit has no start timeout, and an agent with a bad token retries for ever: never block on it.
systemctl enable --quiet "$UNIT"
systemctl reset-failed "$UNIT" 2>/dev/null || true # or restarts of an earlier attempt count against this one
systemctl restart --no-block "$UNIT"
