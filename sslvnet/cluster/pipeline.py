"""Screen the ordered files, on Ray unless they are too few to repay its start."""

from collections.abc import Generator

import pyarrow as pa

from sslvnet.cluster.session import connected
from sslvnet.screening.in_process import screen_here
from sslvnet.screening.order import Order
from sslvnet.system.hardware import has_gpu

FEW_FILES = 64


def screen_files(order: Order, address: str | None) -> Generator[pa.Table, None, None]:
    """Tables that hold each file's row exactly once.

    One comes at least twice a second, if only an empty one, so that the caller keeps time.
    """
    device = order.job.device
    few = address is None and order.files <= FEW_FILES
    if few and (device == "cpu" or (device == "auto" and not has_gpu())):
        yield from screen_here(order)
        return
    with connected(address):
        from sslvnet.cluster.dataflow import screen_on_ray

        yield from screen_on_ray(order)
