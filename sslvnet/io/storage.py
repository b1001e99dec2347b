"""Folders and fsspec URLs behind one set of calls. A location is always literal, never a glob."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import fsspec
from fsspec.core import split_protocol

from sslvnet.errors import UserError

_S3_OPTIONS = {
    "config_kwargs": {
        "retries": {"mode": "standard", "max_attempts": 3},
        "max_pool_connections": 64,
    },
    "use_listings_cache": False,
    "skip_instance_cache": True,
    # With more, s3fs asks for each object's size before reading it.
    "max_concurrency": 1,
}


def is_local(location: str) -> bool:
    return location.startswith("/") or "://" not in location


def resolve(location: str | os.PathLike[str]) -> str:
    """The one spelling of a location: a real absolute path, or a URL without a trailing slash."""
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UserError("A location is empty. Is a variable unset?")
    if is_local(text):
        return os.path.realpath(os.path.expanduser(text))
    if "@" in text.split("/")[2]:
        raise UserError("A URL holds a user name or password. Give credentials in the environment.")
    text = text.replace("s3a://", "s3://", 1).rstrip("/")
    filesystem(text)
    return text


def resolve_name(location: str) -> str:
    """As `resolve`, but a link keeps its own name, as it does in a listing."""
    folder, slash, name = location.rpartition("/")
    return join(resolve(folder or slash or "."), name)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


def parent_of(location: str) -> str:
    return location.rpartition("/")[0]


def filesystem(location: str) -> Any:
    return _filesystem("file" if is_local(location) else split_protocol(location)[0])


@cache
def _filesystem(protocol: str) -> Any:
    try:
        return _s3() if protocol == "s3" else fsspec.filesystem(protocol)
    except (ValueError, ImportError) as error:
        raise UserError(f"Cannot open {protocol}:// locations: {error}") from error


def _s3() -> Any:
    from sslvnet.io.s3 import LiteralS3

    return LiteralS3(**_S3_OPTIONS)


def is_gone(location: str) -> bool:
    """True only if the store says so. A refusal or a failure proves nothing."""
    try:
        os.lstat(location) if is_local(location) else filesystem(location).info(location)
    except (FileNotFoundError, NotADirectoryError):
        return True
    # Each store has its own errors.
    except Exception:
        return False
    return False


def exists(location: str) -> bool:
    return bool(filesystem(location).exists(location))


def is_folder(location: str) -> bool:
    return bool(filesystem(location).isdir(location))


def names_in(folder: str) -> list[str]:
    """The sorted names directly inside `folder`; none if it does not exist."""
    try:
        found = (
            os.listdir(folder) if is_local(folder) else filesystem(folder).ls(folder, detail=False)
        )
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(filter(None, map(name_of, found)))


def read(location: str, first_bytes: int | None = None) -> bytes:
    if is_local(location):
        with open(location, "rb") as file:
            return file.read(first_bytes)
    return bytes(filesystem(location).cat_file(location, end=first_bytes))


def read_problem(error: Exception) -> str:
    """The reason code for a read that failed."""
    if "InvalidObjectState" in str(error.__cause__):
        return "archived"
    if isinstance(error, FileNotFoundError):
        return "missing"
    return "denied" if isinstance(error, PermissionError) else "unreadable"


def write(
    location: str, data: bytes, *, replace: bool = True, durable: bool = True, drafts: str = ""
) -> None:
    """Readers see the whole file or none. Without `replace`, raises if the file exists."""
    if not is_local(location):
        _put(location, data, replace)
        return
    if not replace and os.path.exists(location):
        raise FileExistsError(location)
    with replacing(location, drafts) as draft, open(draft, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    if durable:
        folder = os.open(os.path.dirname(location), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _put(url: str, data: bytes, replace: bool) -> None:
    try:
        filesystem(url).pipe_file(url, data, mode="overwrite" if replace else "create")
    except OSError as error:
        if not replace and exists(url):
            raise FileExistsError(url) from error
        raise


@contextmanager
def replacing(location: str, drafts: str = "") -> Iterator[str]:
    """A hidden path, in `drafts` or beside it, that becomes the local `location` on success."""
    folder = os.path.dirname(location)
    for needed in {folder, drafts or folder}:
        os.makedirs(needed, exist_ok=True)
    draft = os.path.join(drafts or folder, f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        os.replace(draft, location)
    except BaseException as error:
        Path(draft).unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno:
            error.filename = location
        raise


def wipe(location: str) -> None:
    """Remove a file or, where the role may only write, leave it empty."""
    try:
        filesystem(location).rm_file(location)
    except PermissionError:
        write(location, b"")
    except FileNotFoundError:
        pass


def remove_folder(folder: str) -> None:
    if is_local(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    for path in filesystem(folder).find(folder):
        filesystem(folder).rm_file(path)


def local_copy(location: str, scratch: str) -> str:
    """A local path that holds the file: itself, or a download into the folder `scratch`."""
    if is_local(location):
        return location
    copy = join(scratch, name_of(location))
    if not os.path.exists(copy):
        write(copy, read(location), durable=False)
    return copy


def cache_folder(*names: str) -> Path:
    """This user's folder for files that can be made again."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("SSLVNET_CACHE") or home / "sslvnet").joinpath(*names)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder
