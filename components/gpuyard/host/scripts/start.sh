# shellcheck shell=bash
# The unit has no start timeout, and an agent with a bad token retries for ever: never block on it.
systemctl enable --quiet "$UNIT"
systemctl restart --no-block "$UNIT"
