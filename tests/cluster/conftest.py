import json
import os
import uuid

import pytest

from tests.cluster.proxy import Proxy
from tests.cluster.seaweed import HOST, KEY, SECRET, s3_server


class Bucket:
    """A fresh folder on the server. What a test puts there does not pass through the proxy."""

    def __init__(self, filesystem):
        self._filesystem = filesystem
        self.url = f"s3://records/{uuid.uuid4().hex}"

    def put(self, name, content, **metadata):
        key = f"{self.url}/{name}"[len("s3://records/") :]
        self._filesystem.call_s3("put_object", Bucket="records", Key=key, Body=content, **metadata)
        return f"{self.url}/{name}"

    def upload(self, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(path.relative_to(folder).as_posix(), path.read_bytes())
        return self.url

    def remove(self, name):
        self._filesystem.rm_file(f"{self.url}/{name}")

    def names(self):
        return [path.rpartition("/")[2] for path in self._filesystem.find(self.url)]


@pytest.fixture(scope="package", autouse=True)
def _nothing_but_loopback():
    """No client may look for credentials, settings or a proxy of this machine's."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_", "GCE_", "GCSFS_", "GOOGLE_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "FSSPEC_CONFIG_DIR"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        # Otherwise gcsfs may ask the cloud's metadata server where it runs, and Google what kind a bucket is.
        patch.setenv("GCSFS_NO_TELEMETRY", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        patch.setenv("GRPC_DNS_RESOLVER", "native")  # Finds localhost without asking a name server.
        yield


@pytest.fixture(scope="package")
def _port(tmp_path_factory, _nothing_but_loopback):
    with s3_server(tmp_path_factory.mktemp("seaweed")) as port:
        yield port


@pytest.fixture(scope="package")
def _uploader(_port):
    import s3fs

    filesystem = s3fs.S3FileSystem(key=KEY, secret=SECRET, client_kwargs={"endpoint_url": f"http://{HOST}:{_port}"})
    filesystem.call_s3("create_bucket", Bucket="records")
    return filesystem


@pytest.fixture(scope="package")
def _proxy(_port):
    with Proxy(_port) as proxy:
        yield proxy
        proxy.shutdown()


@pytest.fixture
def configure_s3(monkeypatch, tmp_path_factory, _proxy):
    """Points `s3://` at the proxy, here and in child processes. Keywords override s3fs's settings."""
    import fsspec

    folder = tmp_path_factory.mktemp("fsspec")

    def configure(**overrides):
        settings = {"key": KEY, "secret": SECRET, "client_kwargs": {"endpoint_url": _proxy.url}, **overrides}
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        (folder / "s3.json").write_text(json.dumps({"s3": settings}))
        monkeypatch.setenv("FSSPEC_CONFIG_DIR", str(folder))

    configure()
    return configure


@pytest.fixture
def bucket(_uploader, configure_s3):
    return Bucket(_uploader)


@pytest.fixture
def network(_proxy, monkeypatch):
    """The proxy. The driver's own retries are off, so that ours are what is tested."""
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr("t2t_guard.storage.failures.FIRST_PAUSE_SECONDS", 0)
    _proxy.reset()
    yield _proxy
    _proxy.reset()
