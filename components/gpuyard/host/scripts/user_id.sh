# shellcheck shell=bash
id -u
