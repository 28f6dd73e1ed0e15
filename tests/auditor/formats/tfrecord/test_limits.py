"""Files that ask for too much, under a cap of 1 GB on the address space."""

import json
import sys
import zlib

import pytest

from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.framing import MAX_RECORD_BYTES, frame
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from tests.support import tfr
from tests.support.records import SHARD, framed, run_audit, write
from tests.support.scanning import spec_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
GOOD = framed([5, 1])
MIB = 2**20


def audit_under_cap(path):
    def cap():
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

    outcome = run_audit(path, "--vocab_size=100", "--json=-", preexec_fn=cap)
    assert not outcome.stderr
    return json.loads(outcome.stdout)


def bomb(beginning, mebibytes):
    """A gzip stream that goes on with zeros. One flushed block is repeated, so nothing large is compressed."""
    stream = zlib.compressobj(wbits=31)
    head = stream.compress(beginning) + stream.flush(zlib.Z_FULL_FLUSH)
    return head + (stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH)) * mebibytes


@pytest.mark.parametrize("claim", [MAX_RECORD_BYTES, 2**31, 2**40])
def test_nothing_is_allocated_for_a_length_that_a_header_claims(tmp_path, scanner, claim):
    report = audit_under_cap(write(tmp_path / SHARD, GOOD + tfr.header(claim) + bytes(100)))
    assert (report["counts"], report["records"]) == ({"truncated_file": 1}, 1)


@pytest.mark.parametrize(
    "beginning", [b"", GOOD, GOOD + tfr.header(2**40), GOOD + tfr.header(MAX_RECORD_BYTES)], ids=len
)
def test_a_small_gzip_that_inflates_to_gigabytes_is_faulty(tmp_path, beginning):
    assert audit_under_cap(write(tmp_path / SHARD, bomb(beginning, 8192)))["status"] == "faulty"


def test_a_record_over_the_limit_is_unchecked_and_the_next_is_read(tmp_path):
    with open(tmp_path / SHARD, "wb") as shard:
        shard.write(GOOD + tfr.header(1500 * MIB))
        shard.seek(1500 * MIB + 4, 1)
        shard.write(GOOD)
    report = audit_under_cap(tmp_path)

    assert (report["status"], report["records"]) == ("incomplete", 3)
    assert report["unchecked"][0]["reason"] == "has 1 record over the limit of 128 MiB"


def test_a_record_near_the_limit_is_checked(tmp_path, scanner):
    payload = tfr.example({"image": [bytes(MAX_RECORD_BYTES - 100)], "inputs": [100]})
    assert audit_under_cap(write(tmp_path / SHARD, frame(payload)))["counts"] == {"id_too_large": 1}


class Counting:
    """A real scanner that adds up the payloads that it is made to checksum in vain."""

    def __init__(self):
        self.in_vain = 0
        self._scanner = new_scanner(spec_for(100))
        self.find_header, self.tally = self._scanner.find_header, self._scanner.tally

    def scan(self, data, *place):
        claimed = int.from_bytes(data[:8], "little")
        self.in_vain += claimed if claimed + 16 <= len(data) else 0
        return self._scanner.scan(data, *place)


@pytest.mark.parametrize("headers", [2_000, 20_000])
def test_valid_headers_nested_in_each_other_cost_linear_work(tmp_path, headers):
    content, scanner = tfr.header(6 * headers + 1) * headers, Counting()
    with open(write(tmp_path / SHARD, content), "rb") as stream:
        assert Walk(stream, scanner, Listener(), 10).whole().damage
    assert len(content) < scanner.in_vain < 25 * len(content)
