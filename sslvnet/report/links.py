"""Addresses by which a browser reaches a page, its pictures and the original files."""

import logging
import time
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from sslvnet.errors import Outage
from sslvnet.io import storage
from sslvnet.report.status import PAGE, STATUS
from sslvnet.results.record import Record

_Sign = Callable[[str], str]


class Links:
    """Relative in a folder, so that the folder can move. Presigned on S3.

    A link in a page is short, `base path signature`. It stands for the URL
    `bases[base][0] + path + bases[base][1] + signature`.
    """

    def __init__(self, record: Record, inside: bool = True) -> None:
        """Without `inside`, for a page that is saved elsewhere."""
        self.record = record
        self.bases: list[tuple[str, str]] = []
        self.temporary = False
        self.end: float | None = None
        """When OUT's signed links end; at once, for all we know, if they are `temporary`."""
        self._archives: dict[str, _Sign | None] = {"": self._base("file://")}
        if storage.is_local(record.out):
            self._prefix = ""
            folder = self._base("../" if inside else f"file://{quote(record.out)}/")
            self._picture = self._script = self._page = folder
            return
        from sslvnet.report.signing import WEEK, Bucket, Signer

        name, _, self._prefix = storage.join(record.out, "")[len("s3://") :].partition("/")
        bucket = Bucket(name)
        self.temporary = bucket.temporary
        self.end = time.time() + (0 if self.temporary else WEEK)
        self._picture, self._script, self._page = (
            self._base(signer.before, signer.after, signer.signature)
            for signer in (
                Signer(bucket, ResponseContentType="image/jpeg"),
                Signer(
                    bucket, ResponseContentType="text/javascript", ResponseCacheControl="no-store"
                ),
                Signer(bucket, ResponseContentType="text/html", ResponseCacheControl="no-store"),
            )
        )

    def picture(self, uri: str) -> str:
        return self._picture(self._prefix + self.record.picture(uri)[len(self.record.out) + 1 :])

    def original(self, uri: str) -> str | None:
        """None in a store that no browser can be sent to."""
        if storage.is_local(uri):
            bucket, key = "", uri
        elif uri.startswith("s3://"):
            bucket, _, key = uri[len("s3://") :].partition("/")
        else:
            return None
        if bucket not in self._archives:
            self._archives[bucket] = self._archive(bucket)
        sign = self._archives[bucket]
        return sign(key) if sign else None

    def status(self) -> str:
        return self.whole(self._script(self._prefix + STATUS))

    def page(self) -> str:
        if storage.is_local(self.record.out):
            return storage.join(self.record.out, PAGE)
        return self.whole(self._page(self._prefix + PAGE))

    def origin(self) -> str:
        """The only place that the page may load anything from."""
        if storage.is_local(self.record.out):
            return "'self' file:"
        return "{}://{}".format(*urlsplit(self.page())[:2])

    def whole(self, link: str) -> str:
        base, path, signature = link.split(" ")
        before, after = self.bases[int(base)]
        return before + path + after + signature

    def _base(self, before: str, after: str = "", signature: _Sign = lambda path: "") -> _Sign:
        number = len(self.bases)
        self.bases.append((before, after))

        def link(path: str) -> str:
            quoted = quote(path)
            return f"{number} {quoted} {signature(quoted)}"

        return link

    def _archive(self, bucket: str) -> _Sign | None:
        from sslvnet.report.signing import Bucket, Signer

        try:
            signer = Signer(Bucket(bucket))
        except Outage as error:
            logging.getLogger(__name__).warning("The page lacks links to the originals. %s", error)
            return None
        return self._base(signer.before, signer.after, signer.signature)
