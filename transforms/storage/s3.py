"""Amazon S3 and stores that speak its protocol, through boto3."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import (
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from seqbeam.transforms.storage import objects
from seqbeam.transforms.storage.protocol import Entry, holds, in_threads, join, write_unless_seen
from seqbeam.transforms.storage.ranged import open_ranged

_DELETES_PER_REQUEST = 1000
_BODY_ATTEMPTS = 3
_CONFLICT_ATTEMPTS = 5
_CONFIG = Config(
    connect_timeout=5,
    max_pool_connections=64,
    retries={"mode": "standard", "total_max_attempts": 5},
)
_HOW_TO_SIGN_IN = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_ARGUMENT_BY_OPTION = {
    "s3_access_key_id": "aws_access_key_id",
    "s3_secret_access_key": "aws_secret_access_key",
    "s3_session_token": "aws_session_token",
    "s3_endpoint_url": "endpoint_url",
    "s3_region_name": "region_name",
    "s3_api_version": "api_version",
    "s3_verify": "verify",
}
_connecting = threading.Lock()


class S3Storage:
    """What Beam's `s3_*` options leave open, boto3 takes from the environment."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        arguments = {
            argument: options[option]
            for option, argument in _ARGUMENT_BY_OPTION.items()
            if options.get(option) is not None
        }
        if (verify := str(arguments.get("verify")).lower()) in ("true", "false"):
            arguments["verify"] = verify == "true"  # boto3 takes any text for a certificate file.
        arguments["use_ssl"] = not options.get("s3_disable_ssl")
        self._arguments = tuple(arguments.items())

    def stat(self, path: str) -> Entry | None:
        if objects.is_folder(objects.bucket_and_key(path)[1]):
            return None
        try:
            with self._client_for(path) as client:
                head = client.head_object(**_address(path))
        except FileNotFoundError:
            return None
        return Entry(path, head["ContentLength"], head["ETag"].strip('"'))

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        bucket, start = objects.bucket_and_key(join(folder, prefix))
        with self._client_for(folder) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
            for page in pages:
                for item in page.get("Contents", ()):
                    if not objects.is_folder(item["Key"]):
                        path = f"s3://{bucket}/{item['Key']}"
                        yield Entry(path, item["Size"], item["ETag"].strip('"'))

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if entry is None:
            raise objects.failure(path, 404, "")
        fetch = functools.partial(self._download, path, IfMatch=f'"{entry.version}"')
        return open_ranged(path, entry.size, fetch)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return b"" if length == 0 else self._download(path, start, length)

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        def upload(source: BinaryIO, size: int) -> None:
            with self._client_for(path) as client:
                client.upload_fileobj(source, **_address(path))

        return objects.uploaded_when_whole(upload)

    def write(self, path: str, data: bytes) -> None:
        with self._client_for(path) as client:
            client.put_object(**_address(path), Body=data, ContentType=objects.content_type(path))

    def write_new(self, path: str, data: bytes) -> bool:
        request = {"Body": data, "ContentType": objects.content_type(path), "IfNoneMatch": "*"}
        # Some stores ignore the condition, and would replace a file that has long been there.
        if self.stat(path):
            return holds(self, path, data)
        with self._client_for(path) as client:
            for attempt in range(1, _CONFLICT_ATTEMPTS + 1):
                try:
                    client.put_object(**_address(path), **request)
                    return True
                except ClientError as error:
                    status = _status(error)
                    if status in (400, 412, 501):
                        break
                    if status != 409 or attempt == _CONFLICT_ATTEMPTS:
                        raise
                time.sleep(0.05 * 2**attempt)  # Another request for this key is under way.
        if status == 412:
            return holds(self, path, data)
        return write_unless_seen(self, path, data)  # The store refuses the condition itself.

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        moves = [(source, target) for source, target in pairs if source != target]
        in_threads(lambda pair: self._copy(*pair), moves)
        self.delete([source for source, _ in moves])

    def delete(self, paths: Sequence[str]) -> None:
        in_threads(self._delete_batch, objects.in_batches(paths, _DELETES_PER_REQUEST))

    def prune(self, folder: str) -> None:
        """A bucket has no folders."""

    def _download(self, path: str, start: int, length: int | None, **request: str) -> bytes:
        if start or length:
            request["Range"] = f"bytes={start}-{'' if length is None else start + length - 1}"
        with self._client_for(path) as client:

            def attempt() -> bytes:
                try:
                    return client.get_object(**_address(path), **request)["Body"].read()
                except ClientError as error:
                    if _status(error) == 416:  # The range starts past the end.
                        return b""
                    raise

            # boto3 retries a request, but not a body that breaks off.
            for _ in range(_BODY_ATTEMPTS - 1):
                with contextlib.suppress(
                    IncompleteReadError, ReadTimeoutError, ResponseStreamingError
                ):
                    return attempt()
            return attempt()

    def _copy(self, source: str, target: str) -> None:
        with self._client_for(source) as client:
            client.copy_object(CopySource=_address(source), **_address(target))

    def _delete_batch(self, paths: Sequence[str]) -> None:
        bucket = _address(paths[0])["Bucket"]
        keys = [{"Key": _address(path)["Key"]} for path in paths]
        with self._client_for(paths[0]) as client:
            answer = client.delete_objects(Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
        # The request succeeds even when some keys fail. Alone, a key is retried or raises.
        for refusal in answer.get("Errors", ()):
            with self._client_for(f"s3://{bucket}/{refusal['Key']}") as client:
                client.delete_object(Bucket=bucket, Key=refusal["Key"])

    @contextlib.contextmanager
    def _client_for(self, path: str) -> Iterator[Any]:
        """The process's client. Whatever it raises becomes an OSError."""
        signed_in = True
        try:
            with _connecting:
                client, signed_in = _connect(os.getpid(), self._arguments)
            yield client
        except Exception as error:
            how_to_sign_in = "" if signed_in else _HOW_TO_SIGN_IN
            raise objects.failure(path, _status(error), str(error), how_to_sign_in) from error


def _address(path: str) -> dict[str, str]:
    bucket, key = objects.bucket_and_key(path)
    return {"Bucket": bucket, "Key": key}


def _status(error: Exception) -> int | None:
    if not isinstance(error, ClientError):
        return None
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


@functools.cache
def _connect(process: int, arguments: tuple[tuple[str, Any], ...]) -> tuple[Any, bool]:
    session = boto3.Session()
    given = dict(arguments)
    signed_in = "aws_access_key_id" in given or session.get_credentials() is not None
    # Public data needs no credentials.
    config = _CONFIG if signed_in else _CONFIG.merge(Config(signature_version=UNSIGNED))
    return session.client("s3", config=config, **given), signed_in
