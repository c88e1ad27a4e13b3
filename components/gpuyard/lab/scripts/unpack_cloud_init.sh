#!/bin/bash
# Puts cloud-init's Python modules into the folder $1. It installs nothing, keeps no program or unit, and needs no root.
set -euo pipefail
cd "$1"
mkdir -p apt/lists/partial apt/cache/archives/partial apt/none
own=(-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# Debian 12's release cannot check a network-config. Ubuntu has no such keyring, and keeps its own cloud-init current.
if [[ -f $keyring ]]; then
  echo "deb [signed-by=$keyring] http://deb.debian.org/debian trixie main" >apt/sources.list
  own+=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/none")
  own+=(-o Dir::State::status=/dev/null)
fi
apt-get "${own[@]}" update -q
# The rest of what it imports comes with the `dev` extra.
apt-get "${own[@]}" download cloud-init python3-{configobj,jinja2,json-pointer,jsonpatch,markupsafe}
for package in ./*.deb; do dpkg-deb --extract "$package" apt/files; done
mv apt/files/usr/lib/python3/dist-packages/* .
rm -r apt ./*.deb
