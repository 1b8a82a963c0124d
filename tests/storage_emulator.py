"""Runs gcp-storage-emulator on loopback, and makes it the only address that any storage client knows."""

import atexit
import contextlib
import dataclasses
import functools
import http.server
import os
import socket
import tempfile
import threading

_CREDENTIAL_PREFIXES = ("CLOUDSDK_", "CLOUD_STORAGE_", "FSSPEC_", "GCE_", "GCSFS_", "GOOGLE_", "TENSORSTORE_GCS_")


@functools.cache
def _reserve_port():
    """Returns a bound socket. It refuses connections until the emulator listens on it."""
    reservation = socket.socket()
    reservation.bind(("127.0.0.1", 0))
    atexit.register(reservation.close)
    return reservation


def redirect_clients():
    """Sets this process's environment, which its children inherit. Call it before google-auth or fsspec is imported."""
    address = "{}:{}".format(*_reserve_port().getsockname())
    empty_directory = tempfile.TemporaryDirectory()
    atexit.register(empty_directory.cleanup)
    for name in list(os.environ):
        if name.startswith(_CREDENTIAL_PREFIXES):
            del os.environ[name]
    os.environ.update(
        # gcsfs, and so epath. Its extended client would ask the gRPC API for each bucket's layout.
        STORAGE_EMULATOR_HOST=f"http://{address}",
        FSSPEC_GCS='{"token": "anon"}',
        FSSPEC_CONFIG_DIR=empty_directory.name,
        GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
        GCSFS_NO_TELEMETRY="1",
        EPATH_USE_TF="false",
        # google-auth finds no credentials and asks no metadata server, so Orbax never creates its gRPC client.
        CLOUDSDK_CONFIG=empty_directory.name,
        NO_GCE_CHECK="true",
        # TensorStore looks for a metadata server in any case. It gets a 404 from the emulator, and stays anonymous.
        TENSORSTORE_GCS_HTTP_URL=f"http://{address}",
        TENSORSTORE_GCS_BACKEND="gcs",
        GCE_METADATA_ROOT=f"{address}/no-bucket/no-metadata",
        # ArrayRecord, which is anonymous with an emulator.
        CLOUD_STORAGE_EMULATOR_ENDPOINT=f"http://{address}",
        ARRAY_RECORD_GCS_TRANSPORT="http",
    )
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"


@dataclasses.dataclass
class Emulator:
    """The emulator's `storage`, and the `(method, path, has credentials)` of each request that it has served."""

    storage: object
    requests: list = dataclasses.field(default_factory=list)

    def create_bucket(self):
        from gcp_storage_emulator.handlers import buckets

        name = f"bucket-{len(self.storage.buckets)}"
        buckets.create_bucket(name, self.storage)
        self.requests.clear()
        return f"gs://{name}"

    def list_objects(self, url):
        """Returns the names of all objects below `url`, relative to it, without a client."""
        bucket_name, _, prefix = f"{url}/".removeprefix("gs://").partition("/")
        names = list(self.storage.objects.get(bucket_name, {}))
        return sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))


@contextlib.contextmanager
def run_emulator():
    """Serves from memory in a thread, and yields the `Emulator`. A process can do this once."""
    from gcp_storage_emulator.server import RequestHandler
    from gcp_storage_emulator.storage import Storage

    emulator = Emulator(Storage(use_memory_fs=True))
    storage_lock = threading.Lock()

    class RecordingHandler(RequestHandler):
        def parse_request(self):
            is_valid = super().parse_request()
            if is_valid:
                emulator.requests.append((self.command, self.path, "Authorization" in self.headers))
            return is_valid

        def handle(self):
            with contextlib.suppress(ConnectionError):  # the client was killed
                self.rfile.peek(1)  # an idle connection must not hold the lock
                with storage_lock:
                    super().handle()

    reservation = _reserve_port()
    handler = functools.partial(RecordingHandler, emulator.storage)
    with http.server.ThreadingHTTPServer(reservation.getsockname(), handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = reservation
        reservation.listen(socket.SOMAXCONN)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield emulator
        server.shutdown()
