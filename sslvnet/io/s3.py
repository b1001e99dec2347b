"""S3, with every key taken literally."""

from s3fs import S3FileSystem


class LiteralS3(S3FileSystem):
    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key at `?versionId=`."""
        bucket, key, _ = super().split_path(path.replace("?versionId=", "\0"))
        return bucket, key.replace("\0", "?versionId="), None
