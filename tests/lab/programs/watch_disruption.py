"""Prints each new set of nodes that are out: a server whose etcd or API does not answer, or any cordoned node."""

import json
import socket
import sys
import time

from gpuyard.kube.api import Api
from gpuyard.waiting import Failure


def answers(address, port):
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((address, port)) == 0


servers, api, cordoned, last = json.loads(sys.argv[1]), Api(), set(), None
while True:
    try:
        nodes = api.items("/api/v1/nodes")
        cordoned = {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}
    except Failure:
        pass  # the endpoint's own server is restarting
    out = cordoned | {
        name for name, address in servers.items() if not (answers(address, 2379) and answers(address, 6443))
    }
    if out != last:
        print(json.dumps(sorted(out)), flush=True)
    last = out
    time.sleep(0.25)
