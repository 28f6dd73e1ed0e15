"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from tests.support.shared import REPOSITORY

HOST = "127.0.0.1"
KEY, SECRET = "test-key", "test-secret"
_SERVICES = ("master", "volume", "filer", "s3")
_START_SECONDS = 90


@contextlib.contextmanager
def s3_server(folder):
    """Yields its port."""
    weed = shutil.which("weed", path=str(REPOSITORY / ".venvs/seaweedfs/bin")) or shutil.which("weed")
    if not weed:
        pytest.fail("SeaweedFS is missing: run make test-cluster", pytrace=False)
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "List", "Write"],
    }
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names))))
    command = [
        *(weed, "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=16", "-volume.minFreeSpace=0"),
        *("-filer", "-filer.localSocket=filer.sock"),
        *("-s3", "-s3.config=identities.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    log = folder / "weed.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=output, stderr=output)
    try:
        _await_port(ports["s3.port"], server, log)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()
        shutil.rmtree(folder)
        for service in _SERVICES:  # No flag moves these.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind((HOST, 0))
        return [held.getsockname()[1] for held in sockets]


def _await_port(port, server, log):
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.2)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text(errors='replace')[-3000:]}", pytrace=False)
