"""Google Cloud Storage, through Google's client with Application Default Credentials."""

import contextlib
import functools
import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from google.api_core.exceptions import NotFound, PreconditionFailed, RequestRangeNotSatisfiable
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.storage import Blob, Client
from google.cloud.storage.retry import DEFAULT_RETRY
from requests.adapters import HTTPAdapter

from seqbeam.transforms.storage import objects
from seqbeam.transforms.storage.protocol import Entry, holds, in_threads, join
from seqbeam.transforms.storage.ranged import open_ranged

_DELETES_PER_REQUEST = 100
_UPLOAD_CHUNK = 16 << 20
_CONNECTIONS = 64
# A run starts with look-ups, so with no network it fails in 15 seconds, not the client's 120.
_LOOK_UP: dict[str, Any] = {"retry": DEFAULT_RETRY.with_timeout(15), "timeout": (5, 60)}
_HOW_TO_SIGN_IN = "run `gcloud auth application-default login`"
_connecting = threading.Lock()


class GcsStorage:
    def stat(self, path: str) -> Entry | None:
        bucket, key = objects.bucket_and_key(path)
        if objects.is_folder(key):
            return None
        with _client_for(path) as client:
            blob = client.bucket(bucket).get_blob(key, **_LOOK_UP)
        return None if blob is None else Entry(path, blob.size, str(blob.generation))

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        bucket, start = objects.bucket_and_key(join(folder, prefix))
        fields = "items(name,size,generation),nextPageToken"
        with _client_for(folder) as client:
            for blob in client.list_blobs(bucket, prefix=start, fields=fields, **_LOOK_UP):
                if not objects.is_folder(blob.name):
                    yield Entry(f"gs://{bucket}/{blob.name}", blob.size, str(blob.generation))

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        if entry is None:
            raise objects.failure(path, 404, "")
        fetch = functools.partial(_download, path, generation=int(entry.version))
        return open_ranged(path, entry.size, fetch)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return b"" if length == 0 else _download(path, start, length)

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        return objects.uploaded_when_whole(functools.partial(_upload, path))

    def write(self, path: str, data: bytes) -> None:
        _upload(path, io.BytesIO(data), len(data))

    def write_new(self, path: str, data: bytes) -> bool:
        with _client_for(path) as client, contextlib.suppress(PreconditionFailed):
            _blob(client, path).upload_from_string(
                data, content_type=objects.content_type(path), if_generation_match=0
            )
            return True
        return holds(self, path, data)

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        moves = [(source, target) for source, target in pairs if source != target]
        in_threads(lambda pair: _copy(*pair), moves)
        self.delete([source for source, _ in moves])

    def delete(self, paths: Sequence[str]) -> None:
        in_threads(_delete_batch, objects.in_batches(paths, _DELETES_PER_REQUEST))

    def prune(self, folder: str) -> None:
        """A bucket has no folders."""


def _download(path: str, start: int, length: int | None, generation: int | None = None) -> bytes:
    with _client_for(path) as client:
        try:
            return _blob(client, path).download_as_bytes(
                start=start if start or length else None,
                end=None if length is None else start + length - 1,
                if_generation_match=generation,
                # The stored bytes: an object with `Content-Encoding: gzip` has no other ranges.
                raw_download=True,
                single_shot_download=True,
            )
        except RequestRangeNotSatisfiable:
            return b""


def _upload(path: str, source: BinaryIO, size: int) -> None:
    with _client_for(path) as client:
        blob = _blob(client, path)
        blob.chunk_size = _UPLOAD_CHUNK
        blob.upload_from_file(source, size=size, content_type=objects.content_type(path))


def _copy(source: str, target: str) -> None:
    with _client_for(source) as client:
        old, new = _blob(client, source), _blob(client, target)
        token, _, _ = new.rewrite(old)
        while token:
            token, _, _ = new.rewrite(old, token=token)


def _delete_batch(paths: Sequence[str]) -> None:
    try:
        with _client_for(paths[0]) as client, client.batch():
            for path in paths:
                _blob(client, path).delete()
    except OSError:
        # A batch is never retried and tells only its first failure, which may be a harmless 404.
        for path in paths:
            with _client_for(path) as client, contextlib.suppress(NotFound):
                _blob(client, path).delete()


def _blob(client: Client, path: str) -> Blob:
    bucket, key = objects.bucket_and_key(path)
    return client.bucket(bucket).blob(key)


@contextlib.contextmanager
def _client_for(path: str) -> Iterator[Client]:
    """The process's client. Whatever it raises, of four libraries' types, becomes an OSError."""
    signed_in = True
    try:
        with _connecting:
            client, signed_in = _connect(os.getpid(), os.environ.get("STORAGE_EMULATOR_HOST"))
        yield client
    except Exception as error:
        cause = getattr(error, "cause", None) or error  # The last failure of a retried request.
        status = getattr(cause, "code", None)
        message = getattr(cause, "message", None) or str(cause)
        raise objects.failure(
            path, status, message, "" if signed_in else _HOW_TO_SIGN_IN
        ) from error


@functools.cache
def _connect(process: int, emulator: str | None) -> tuple[Client, bool]:
    """Cached by what a client depends on, so that credentials are looked for only once."""
    try:
        client, signed_in = Client(project=None), not emulator
    except DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        client, signed_in = Client.create_anonymous_client(), False  # Public data needs none.
    client._http.mount("https://", HTTPAdapter(pool_maxsize=_CONNECTIONS))
    return client, signed_in
