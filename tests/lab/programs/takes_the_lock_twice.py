import sys

from gpuyard.host.shell import open_shell
from gpuyard.site import HostSsh
from gpuyard.waiting import Failure

login = HostSsh(address=sys.argv[1], user="ops", key_file="../ssh/key", known_hosts_file="../ssh/known_hosts")
with open_shell(login, {}) as first, open_shell(login, {}) as second:
    with first.locked("first"):
        try:
            with second.locked("second"):
                print("both hold it")
        except Failure as failure:
            print(failure)
    with second.locked("second"):
        print("free again")
