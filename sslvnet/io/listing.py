"""Stream every file under a folder or bucket prefix, on several threads."""

import os
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from sslvnet.errors import UserError
from sslvnet.io import storage

PAGE = 1000
NOT_A_FILE = -1
_S3_THREADS, _S3_WAYS = 16, 512


class Entry(NamedTuple):
    uri: str
    version: str
    """`size:stamp`. It changes whenever the bytes may have."""
    size: int
    modified: float


Step = Callable[[], tuple[list[Entry], list["Step"]]]
"""One page of a listing, and the steps that continue it."""


def list_files(root: str, leave_out: str = "") -> Iterator[list[Entry]]:
    """Pages of files in no set order, without those under the folder `leave_out`.

    What can be listed is yielded first; any part that cannot then raises `UserError`.
    """
    first: Step
    if storage.is_local(root):
        first, threads = partial(_local_folder, root, (), leave_out), 1
    elif root.startswith("s3://"):
        first, threads = partial(_s3_folder, root + "/", _S3_WAYS), _S3_THREADS
    else:
        first, threads = partial(_fsspec_folder, root), _S3_THREADS
    errors: list[Exception] = []
    waiting: list[Step] = [first]
    running: set[Future[tuple[list[Entry], list[Step]]]] = set()
    with ThreadPoolExecutor(threads) as pool:
        while waiting or running:
            while waiting and len(running) < threads:
                running.add(
                    pool.submit(_take_steps, waiting.pop(), errors, PAGE if threads == 1 else 0)
                )
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                entries, steps = future.result()
                waiting += steps
                if leave_out:
                    entries = [e for e in entries if not e.uri.startswith(leave_out + "/")]
                yield entries
    if errors:
        more = f" (and {len(errors) - 1} more errors)" if len(errors) > 1 else ""
        raise UserError(f"Could not list {root}: {errors[0]}{more}")


def _take_steps(step: Step, errors: list[Exception], fill: int) -> tuple[list[Entry], list[Step]]:
    """Run steps until `fill` files are found, so that small folders do not each cost a hand-over."""
    page: list[Entry] = []
    steps = [step]
    while steps:
        try:
            entries, more = steps.pop()()
        # Each store has its own error types.
        except Exception as error:
            errors.append(error)
        else:
            page += entries
            steps += more
        if len(page) >= fill:
            break
    return page, steps


def _local_folder(
    folder: str, parents: tuple[str, ...], leave_out: str
) -> tuple[list[Entry], list[Step]]:
    """`parents` holds the real paths of the folders above, to stop links that loop."""
    real = os.path.realpath(folder)
    if real in parents or (leave_out and (real + "/").startswith(leave_out + "/")):
        return [], []
    if not parents and os.path.isfile(folder):
        return [_local_entry(folder)], []
    return _local_page(os.scandir(folder), (*parents, real), leave_out)


def _local_page(
    scan: Iterator[os.DirEntry[str]], parents: tuple[str, ...], leave_out: str
) -> tuple[list[Entry], list[Step]]:
    entries: list[Entry] = []
    steps: list[Step] = []
    items = list(islice(scan, PAGE))
    for item in items:
        is_folder = os.path.isdir(item) if item.is_symlink() else item.is_dir()
        if not is_folder:
            entries.append(_local_entry(item.path))
        elif item.name != "lost+found":
            steps.append(partial(_local_folder, item.path, parents, leave_out))
    if len(items) == PAGE:
        steps.append(partial(_local_page, scan, parents, leave_out))
    return entries, steps


def _local_entry(path: str) -> Entry:
    try:
        info = os.stat(path)
    except OSError:
        return Entry(path, "0:unknown", 0, 0.0)
    size = info.st_size if stat.S_ISREG(info.st_mode) else NOT_A_FILE
    # A copy can keep a file's size and mtime, but not its ctime.
    return Entry(path, f"{size}:{info.st_mtime_ns:x}-{info.st_ctime_ns:x}", size, info.st_mtime)


def _s3_folder(folder: str, ways: int) -> tuple[list[Entry], list[Step]]:
    """A large folder is shared out by its subfolders, if there are at most `ways` of them.

    Otherwise it is paged through whole, since a request for each small subfolder costs far more.
    Key ranges would share it out better, but some stores drop keys around StartAfter.
    """
    entries, more = _s3_page(folder)
    if more and ways > 1:
        level = _s3_request(folder, Delimiter="/")
        subfolders = [item["Prefix"] for item in level.get("CommonPrefixes", [])]
        if not level.get("IsTruncated") and 0 < len(subfolders) <= ways:
            bucket = folder.split("/")[2]
            share = ways // len(subfolders)
            return _s3_entries(folder, level), [
                partial(_s3_folder, f"s3://{bucket}/{name}", share) for name in subfolders
            ]
    return entries, more


def _s3_page(folder: str, **position: str) -> tuple[list[Entry], list[Step]]:
    reply = _s3_request(folder, **position)
    if not reply.get("IsTruncated"):
        return _s3_entries(folder, reply), []
    return _s3_entries(folder, reply), [
        partial(_s3_page, folder, ContinuationToken=reply["NextContinuationToken"])
    ]


def _s3_request(folder: str, **options: str) -> Any:
    _, _, bucket, prefix = folder.split("/", 3)
    return storage.filesystem(folder).call_s3(
        "list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=PAGE, **options
    )


def _s3_entries(folder: str, reply: Any) -> list[Entry]:
    bucket = folder.split("/")[2]
    return [
        _remote_entry(
            f"s3://{bucket}/{item['Key']}", item["Size"], item["ETag"], item["LastModified"]
        )
        for item in reply.get("Contents", [])
        if item["Size"] or not item["Key"].endswith("/")
    ]


def _fsspec_folder(folder: str) -> tuple[list[Entry], list[Step]]:
    files = storage.filesystem(folder)
    entries: list[Entry] = []
    steps: list[Step] = []
    for info in files.ls(folder, detail=True):
        uri = storage.join(folder, storage.name_of(info["name"].rstrip("/")))
        if info["type"] == "directory":
            steps.append(partial(_fsspec_folder, uri))
        else:
            entries.append(_remote_entry(uri, info["size"], files.ukey(uri), files.modified(uri)))
    return entries, steps


def _remote_entry(uri: str, size: int, stamp: str, modified: Any) -> Entry:
    return Entry(uri, f"{size}:" + stamp.strip('"'), size, modified.timestamp())
