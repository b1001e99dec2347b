"""One writer for each OUT: a file lock on a disk, a short lease on S3."""

import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from sslvnet.errors import Busy, Outage, UserError
from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.screening.row import SCHEMA

LEASE_SECONDS = 20.0


class Hold:
    """The right to write. A file lock cannot be lost."""

    def check(self) -> None:
        """Raises `Busy` if another run has taken over."""


@contextmanager
def exclusive(record: Record, of: str = "", writing: bool = True) -> Iterator[Hold]:
    """The lock on the results, or the one `of` the verdicts.

    Without `writing`, a folder that this user cannot write needs none.
    """
    folder = storage.join(record.state, of) if of else record.state
    if not writing and storage.is_local(record.out) and not os.access(record.out, os.W_OK):
        yield Hold()
    elif storage.is_local(record.out):
        os.makedirs(folder, exist_ok=True)
        with open(storage.join(folder, "lock"), "w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(f"Another run is writing to {record.out}.") from None
            for draft in Path(folder).glob(".*.draft"):
                draft.unlink()
            yield Hold()
    elif record.out.startswith("s3://"):
        lease = Lease(record, folder)
        try:
            lease.acquire()
            yield lease
        finally:
            lease.release()
    else:
        raise UserError("OUT must be a folder or an s3:// URL, where a run can be locked.")


def s3_client() -> Any:
    import boto3
    from botocore.config import Config

    return boto3.client("s3", config=Config(signature_version="s3v4", retries={"mode": "standard"}))


class Lease(Hold):
    """An object that its holder keeps rewriting, each time on condition that nobody else has."""

    def __init__(self, record: Record, folder: str) -> None:
        self.record, self.folder, self.client = record, folder, s3_client()
        bucket, _, key = storage.join(folder, "lease").removeprefix("s3://").partition("/")
        self.place = {"Bucket": bucket, "Key": key}
        self.holder = uuid.uuid4().hex.encode()
        self.etag: str | None = None
        self.writing, self.released = threading.Lock(), threading.Event()

    def acquire(self) -> None:
        abandoned = False
        if not self._put(IfNoneMatch="*"):
            etag, abandoned = self._await_expiry()
            if not self._put(IfMatch=etag):
                raise Busy(f"Another run is writing to {self.record.out}.")
        if self._put(IfNoneMatch="*"):
            raise UserError("This S3 store ignores conditional writes, so runs cannot be locked.")
        threading.Thread(target=self._keep_alive, daemon=True).start()
        while abandoned and self.folder == self.record.state:
            # The old holder may be paused just before publishing. Take the number it would use.
            with suppress(FileExistsError):
                self.record.results.append(SCHEMA.empty_table())
                abandoned = False

    def check(self) -> None:
        with self.writing:
            if not (self._put(IfMatch=self.etag) or self._still_mine()):
                raise Busy(f"This run stalled, and another took over {self.record.out}.")

    def release(self) -> None:
        self.released.set()
        # An empty lease is free. If this write fails, the lease expires instead.
        with self.writing, suppress(Exception):
            if self.etag:
                self.client.put_object(**self.place, Body=b"", IfMatch=self.etag)
                self.etag = None

    def _await_expiry(self) -> tuple[str, bool]:
        """The ETag of a free lease, and whether its holder died. Ages use the store's clock."""
        first = None
        while True:
            head = self.client.head_object(**self.place)
            now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"][:29])
            if (
                not head["ContentLength"]
                or (now - head["LastModified"]).total_seconds() > LEASE_SECONDS
            ):
                return head["ETag"], head["ContentLength"] > 0
            if head["ETag"] != (first := first or head["ETag"]):
                raise Busy(f"Another run is writing to {self.record.out}.")
            time.sleep(0.5)

    def _keep_alive(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 8):
            # The next publish checks again, and reports any failure.
            with suppress(Exception):
                self.check()

    def _still_mine(self) -> bool:
        """After a renewal whose reply was lost, the lease is ours under another ETag."""
        reply = self.client.get_object(**self.place)
        mine = reply["Body"].read().startswith(self.holder)
        self.etag = reply["ETag"] if mine else self.etag
        return bool(mine)

    def _put(self, **condition: str | None) -> bool:
        try:
            body = self.holder + uuid.uuid4().hex.encode()
            self.etag = self.client.put_object(**self.place, Body=body, **condition)["ETag"]
        except self.client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                return False
            raise Outage(f"Cannot write to {self.record.out}: {error}") from error
        return True
