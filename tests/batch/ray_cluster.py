"""Runs inside the test's own network and PID namespaces: a job on two nodes, one of which is killed."""

import json

import ray
from ray.cluster_utils import Cluster

import hutch
import hutch.ray

SMALL = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(True, head_node_args={**SMALL, "include_dashboard": False})
second = cluster.add_node(**SMALL)
ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)


def nodes_with_actors():
    actors = ray._private.state.actors().values()
    return {actor["Address"]["NodeID"] for actor in actors if actor["State"] == "ALIVE"}


def tasks():
    for n in range(400):
        yield {"code": f"import time; time.sleep(0.03); print({n}); exit({n % 50 == 7:d})"}


seen, killed_at = [], None
for result in hutch.ray.map(tasks()):
    seen.append([result.stdout, result.status])
    if killed_at is None and len(seen) >= 40 and len(nodes_with_actors()) == 2:
        cluster.remove_node(second, allow_graceful=False)
        killed_at = len(seen)

try:
    refusal = repr(list(hutch.ray.map([{"code": ""}], actors=1, image_digest="sha256:other")))
except hutch.UnavailableError as error:
    refusal = str(error)
graded = [{"code": f"def f(): return {{{n}}}", "tests": "assert f() == {1}", "n": n} for n in (1, 2)]
grades = [[each.passed, each.extra] for each in hutch.ray.map(graded, actors=1)]
print(json.dumps({"seen": seen, "killed_at": killed_at, "refusal": refusal, "grades": grades}), flush=True)
ray.shutdown()
cluster.shutdown()
