"""Run on a lab host as `cloud-init`: the real one's `query`, and with `boot` its write_files and runcmd."""

import subprocess
import sys

import yaml
from cloudinit import util
from cloudinit.cmd import query
from cloudinit.config.cc_write_files import write_files

if sys.argv.pop(1) == "query":
    query.main()
user_data = yaml.safe_load(sys.stdin)
write_files("write_files", user_data["write_files"], "root:root")
sys.exit(subprocess.run(["sh", "-c", util.shellify(user_data["runcmd"])]).returncode)
