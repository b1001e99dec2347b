"""Whether the cluster's nodes see the same files."""

from collections.abc import Sequence

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sslvnet.errors import UserError
from sslvnet.io import storage


def require_visible(paths: Sequence[str]) -> None:
    """Raises unless this process sees each of the local `paths`."""
    for path in filter(storage.is_local, paths):
        if not storage.exists(path):
            raise UserError(
                f"The node at {ray.util.get_node_ip_address()} cannot see {path}. "
                "On several nodes, use object storage or a folder that all of them mount."
            )


def require_visible_everywhere(paths: Sequence[str]) -> None:
    others = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
    others.discard(ray.get_runtime_context().get_node_id())
    if others and any(map(storage.is_local, paths)):
        check = ray.remote(num_cpus=0)(require_visible)
        places = (NodeAffinitySchedulingStrategy(node, soft=True) for node in others)
        try:
            ray.get([check.options(scheduling_strategy=place).remote(paths) for place in places])
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
