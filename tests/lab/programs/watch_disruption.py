"""Until stdin ends, prints each new set of nodes that are out: cordoned, not Ready, or with no etcd or API."""

import json
import select
import socket
import sys

from gpuyard.kube.api import Api
from gpuyard.kube.nodes import not_ready
from gpuyard.waiting import Failure


def answers(address, port):
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((address, port)) == 0


servers, unavailable, last = json.loads(sys.argv[1]), set(), None
api = Api(servers=servers.values())
while not select.select([sys.stdin], [], [], 0.25)[0]:
    try:
        nodes = api.items("/api/v1/nodes")
        unavailable = {
            node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable") or not_ready(node)
        }
    except Failure:
        pass  # a server is restarting
    out = unavailable | {
        name for name, address in servers.items() if not (answers(address, 2379) and answers(address, 6443))
    }
    if out != last:
        print(json.dumps(sorted(out)), flush=True)
    last = out
