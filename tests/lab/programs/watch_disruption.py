"""Until stdin ends, prints each new set of nodes that are out: cordoned, or a server whose etcd or API is down."""

import json
import select
import socket
import sys

from gpuyard.kube.api import Api
from gpuyard.waiting import Failure


def answers(address, port):
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((address, port)) == 0


servers, cordoned, last = json.loads(sys.argv[1]), set(), None
api = Api(servers=servers.values())
while not select.select([sys.stdin], [], [], 0.25)[0]:
    try:
        nodes = api.items("/api/v1/nodes")
        cordoned = {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}
    except Failure:
        pass  # a server is restarting
    out = cordoned | {
        name for name, address in servers.items() if not (answers(address, 2379) and answers(address, 6443))
    }
    if out != last:
        print(json.dumps(sorted(out)), flush=True)
    last = out
