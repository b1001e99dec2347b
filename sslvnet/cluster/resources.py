"""What the cluster has, what it can grow to, and whether its nodes see the same files."""

from collections.abc import Sequence

import ray
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sslvnet.errors import UserError
from sslvnet.io import storage

_MOST = 4096


def present(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def attainable(resource: str) -> int:
    """With the nodes that the autoscaler may add."""
    limits = state.get_max_resources_from_cluster_config() or {}
    return min(max(present(resource), int(limits.get(resource, 0))), _MOST)


def live_nodes() -> dict[str, str]:
    """Each node's address, by its id."""
    return {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}


def require_visible(paths: Sequence[str]) -> None:
    """Raises unless this process sees each of the local `paths`."""
    for path in filter(storage.is_local, paths):
        if not storage.exists(path):
            raise UserError(
                f"The node at {ray.util.get_node_ip_address()} cannot see {path}. "
                "On several nodes, use object storage or a folder that all of them mount."
            )


def require_visible_everywhere(paths: Sequence[str]) -> None:
    others = set(live_nodes()) - {ray.get_runtime_context().get_node_id()}
    if others and any(map(storage.is_local, paths)):
        check = ray.remote(num_cpus=0)(require_visible)
        places = (NodeAffinitySchedulingStrategy(node, soft=True) for node in others)
        try:
            ray.get([check.options(scheduling_strategy=place).remote(paths) for place in places])
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
