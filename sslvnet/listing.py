"""Stream every file under a folder or bucket prefix, on several threads."""

import os
import stat
import string
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from sslvnet import storage
from sslvnet.errors import UserError

PAGE = 1000
NOT_A_FILE = -1
_S3_THREADS = 16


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
        first, threads = partial(_s3_range, root, "", None, _S3_THREADS), _S3_THREADS
    else:
        first, threads = partial(_fsspec_folder, root), _S3_THREADS
    errors: list[Exception] = []
    waiting = [first]
    running: set[Future[tuple[list[Entry], list[Step]]]] = set()
    with ThreadPoolExecutor(threads) as pool:
        while waiting or running:
            while waiting and len(running) < threads:
                running.add(pool.submit(_take_steps, waiting.pop(), errors))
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


def _take_steps(step: Step, errors: list[Exception]) -> tuple[list[Entry], list[Step]]:
    """Run steps until a page is full, so that small folders do not each cost a hand-over."""
    page: list[Entry] = []
    steps = [step]
    while steps and len(page) < PAGE:
        try:
            entries, more = steps.pop()()
        # Each store has its own error types.
        except Exception as error:
            errors.append(error)
        else:
            page += entries
            steps += more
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


def _s3_range(root: str, after: str, last: str | None, ways: int) -> tuple[list[Entry], list[Step]]:
    """One page of the keys in (after, last]. The rest is cut into as many as `ways` ranges."""
    bucket, _, folder = root.removeprefix("s3://").partition("/")
    prefix = f"{folder}/" if folder else ""
    reply = storage.filesystem(root).call_s3(
        "list_objects_v2", Bucket=bucket, Prefix=prefix, StartAfter=after, MaxKeys=PAGE
    )
    found = reply.get("Contents", [])
    objects = [item for item in found if last is None or item["Key"] <= last]
    entries = [
        _remote_entry(f"s3://{bucket}/{o['Key']}", o["Size"], o["ETag"], o["LastModified"])
        for o in objects
        if o["Size"] or not o["Key"].endswith("/")
    ]
    if not reply.get("IsTruncated") or len(objects) < len(found):
        return entries, []
    if not found:
        raise OSError("the store sent an empty page of an unfinished listing")
    reached = found[-1]["Key"]
    cuts = _cuts(found[0]["Key"], reached, len(prefix))
    cuts = [cut for cut in cuts if last is None or cut < last][: ways - 1]
    share = max(ways // (len(cuts) + 1), 1)
    ranges = zip([reached, *cuts], [*cuts, last], strict=True)
    # The open end keeps its right to split, since nothing is known about it yet.
    return entries, [partial(_s3_range, root, a, b, share if b else ways) for a, b in ranges]


def _cuts(first: str, reached: str, start: int) -> list[str]:
    """Keys beyond `reached`, spaced some pages apart if later keys look like this page's."""
    place = max(len(os.path.commonprefix([first, reached])) - 1, start)
    while place > start and not reached[place].isalnum():
        place -= 1
    alphabets = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
    alphabet = next((a for a in alphabets if reached[place : place + 1] in a), "")
    return [cut for letter in alphabet if (cut := reached[:place] + letter) > reached]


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
