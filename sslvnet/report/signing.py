"""Presigned S3 links, for the bucket's own region and for the host that browsers use."""

import hashlib
import hmac
import os
from typing import Any
from urllib.parse import parse_qs, urlsplit

import boto3
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError

from sslvnet.errors import Outage, UserError

WEEK = 7 * 24 * 3600
"""The longest that S3 allows."""
ENDPOINT, KEY_ID, SECRET = "SSLVNET_LINK_ENDPOINT", "SSLVNET_LINK_KEY_ID", "SSLVNET_LINK_SECRET"


class Bucket:
    def __init__(self, name: str) -> None:
        self.name, session = name, boto3.Session()
        try:
            store = session.client("s3", config=Config(retries={"mode": "standard"}))
            region = _region(store, name)
            self.keys = (_link_keys() or session.get_credentials()).get_frozen_credentials()
        except BotoCoreError as error:
            raise Outage(f"Cannot sign links to s3://{name}: {error}") from error
        endpoint = _link_endpoint()
        # By default botocore signs for AWS's global host, which newer regions do not answer.
        on_aws = ".amazonaws.com" in (endpoint or store.meta.endpoint_url)
        style = {"addressing_style": "virtual"} if on_aws else None
        self.client = session.client(
            "s3",
            region,
            endpoint_url=endpoint,
            aws_access_key_id=self.keys.access_key,
            aws_secret_access_key=self.keys.secret_key,
            aws_session_token=self.keys.token,
            config=Config(signature_version="s3v4", s3=style),
        )

    @property
    def temporary(self) -> bool:
        """Links signed with a role's or a session's credentials end when those do."""
        return bool(self.keys.token)


class Signer:
    """A link is `before + quoted key + after + signature`.

    botocore lays out one link, and the others differ only in key and signature. Computing just
    that is about fifty times quicker, and a page may hold 100,000 links.
    """

    def __init__(self, bucket: Bucket, **reply: str) -> None:
        """`reply` overrides headers of the store's reply, such as `ResponseContentType`."""
        place = {"Bucket": bucket.name, "Key": "k", **reply}
        sample = urlsplit(bucket.client.generate_presigned_url("get_object", place, WEEK))
        query = "&".join(
            sorted(p for p in sample.query.split("&") if not p.startswith("X-Amz-Signature="))
        )
        stated = parse_qs(query)
        scope = stated["X-Amz-Credential"][0].rsplit("/", 4)[1:]
        host = sample.netloc.lower().removesuffix(":443" if sample.scheme == "https" else ":80")
        self.before = f"{sample.scheme}://{host}{sample.path[:-1]}"
        self.after = f"?{query}&X-Amz-Signature="
        self._request = (
            f"GET\n{sample.path[:-1]}",
            f"\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD",
        )
        self._statement = f"AWS4-HMAC-SHA256\n{stated['X-Amz-Date'][0]}\n{'/'.join(scope)}\n"
        self._key = f"AWS4{bucket.keys.secret_key}".encode()
        for step in scope:
            self._key = hmac.digest(self._key, step.encode(), "sha256")

    def signature(self, quoted_key: str) -> str:
        request = hashlib.sha256(quoted_key.join(self._request).encode()).hexdigest()
        return hmac.digest(self._key, (self._statement + request).encode(), "sha256").hex()


def _region(store: Any, bucket: str) -> str:
    try:
        reply = store.head_bucket(Bucket=bucket)
    # S3 names the region even when it refuses.
    except ClientError as error:
        reply = error.response
    headers = reply["ResponseMetadata"]["HTTPHeaders"]
    return str(headers.get("x-amz-bucket-region") or store.meta.region_name)


def _link_keys() -> Credentials | None:
    key_id, secret = os.environ.get(KEY_ID), os.environ.get(SECRET)
    if bool(key_id) != bool(secret):
        raise UserError(f"Set both {KEY_ID} and {SECRET}, or neither.")
    return Credentials(key_id, secret) if key_id else None


def _link_endpoint() -> str | None:
    endpoint = os.environ.get(ENDPOINT) or None
    if endpoint and not endpoint.startswith(("http://", "https://")):
        raise UserError(f"{ENDPOINT} must be a URL, such as https://s3.example.org.")
    return endpoint
