"""Addresses by which a browser reaches the pictures under OUT."""

from urllib.parse import quote, urlsplit

from sslvnet.io import storage
from sslvnet.results.lock import s3_client

_WEEK = 7 * 24 * 3600


class Links:
    """Relative in a folder, so that the folder can move. Presigned for a week on S3."""

    def __init__(self, out: str) -> None:
        self.out = out
        self._client = None if storage.is_local(out) else s3_client()

    def picture(self, uri: str | None) -> str | None:
        if uri is None:
            return None
        names = uri.split("/")
        below = "/".join(names[-4 if names[-4:-3] == ["gradcam"] else -3 :])
        return self._presign(below, "image/jpeg") if self._client else "../" + quote(below)

    def page(self) -> str:
        name = "report/index.html"
        return self._presign(name, "text/html") if self._client else storage.join(self.out, name)

    def origin(self) -> str:
        """The only place that the page may load pictures from."""
        return "{}://{}".format(*urlsplit(self.page())[:2]) if self._client else "'self' file:"

    def _presign(self, below: str, kind: str) -> str:
        assert self._client
        bucket, _, key = storage.join(self.out, below).removeprefix("s3://").partition("/")
        place = {"Bucket": bucket, "Key": key, "ResponseContentType": kind}
        return str(self._client.generate_presigned_url("get_object", place, _WEEK))
