"""The storage verbs against a real S3 server, through a network that fails."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from t2t_guard import storage
from t2t_guard.storage import Kind
from tests.cluster import proxy
from tests.support.installed import import_or_skip

import_or_skip("apache_beam")
import_or_skip("s3fs")

SIZE = 11 * 2**20 + 123
CONTENT = random.Random(0).getrandbits(8 * SIZE).to_bytes(SIZE, "little")
HARMS = [proxy.HANG_UP, proxy.CUT, proxy.SHORT, proxy.EMPTY, proxy.BUSY]


def read_all(stream):
    return b"".join(iter(lambda: stream.read(2**18), b""))


def test_a_sequential_read_fetches_each_byte_once(bucket, network):
    with storage.open_file(bucket.put("big", CONTENT)) as stream:
        assert read_all(stream) == CONTENT
    starts, ends = zip(*network.ranges())
    assert (*starts, SIZE) == (0, *ends)
    assert len(starts) < 8


def test_sniffing_makes_one_small_request(bucket, network):
    assert storage.read_head(bucket.put("big", CONTENT), 4096) == CONTENT[:4096]
    assert network.ranges() == [(0, 2**16)]


def test_later_blocks_are_fetched_while_the_reader_is_busy(bucket, network):
    with storage.open_file(bucket.put("big", CONTENT)) as stream:
        stream.read(2**18)
        stream.read(2**18)
        with network.arrival:
            assert network.arrival.wait_for(lambda: network.ranges()[-1][1] == SIZE, timeout=60)


@pytest.mark.parametrize("harm", HARMS)
def test_a_passing_failure_is_retried(bucket, network, harm):
    def first_two_tries(request):
        return harm if request.end and network.requests.count(request) <= 2 and request.start == 2**18 else None

    network.harm = first_two_tries
    with storage.open_file(bucket.put("big", CONTENT)) as stream:
        assert read_all(stream) == CONTENT
    assert [start for start, _ in network.ranges()].count(2**18) == 3


@pytest.mark.parametrize("harm", HARMS)
def test_a_lasting_failure_raises_and_is_never_an_end_of_file(bucket, network, harm):
    network.harm = lambda request: harm if request.start else None
    with storage.open_file(bucket.put("big", CONTENT)) as stream:
        for _ in range(2):
            with pytest.raises(OSError, match="tried 3 times"):
                read_all(stream)


def test_a_server_that_does_not_answer_is_not_a_missing_file(bucket, network):
    url = bucket.put("vocab", b"a\n")
    network.harm = lambda request: proxy.HANG_UP
    with pytest.raises(OSError, match="tried 3 times"):
        storage.is_file(url)
    with pytest.raises(OSError, match="tried 3 times"):
        storage.expand_glob(f"{bucket.url}/v*")


@pytest.mark.parametrize("new", [CONTENT[::-1], CONTENT[:1000], CONTENT + b"more"], ids=["same", "less", "more"])
def test_an_object_replaced_during_the_read_raises(bucket, new):
    with contextlib.closing(storage.open_file(bucket.put("big", CONTENT))) as stream:
        stream.read(10)
        bucket.put("big", new)
        with pytest.raises(OSError, match="changed while it was being read"):
            read_all(stream)


def test_a_replacement_is_noticed_by_a_reader_that_stops_early(bucket):
    url = bucket.put("big", CONTENT)
    with pytest.raises(OSError, match="changed while"), storage.open_file(url) as stream:
        stream.read(10)
        bucket.put("big", CONTENT[::-1])
        stream.read(2**17)


def test_an_object_deleted_during_the_read_raises(bucket):
    with storage.open_file(bucket.put("big", CONTENT)) as stream:
        stream.read(10)
        bucket.remove("big")
        with pytest.raises(FileNotFoundError):
            read_all(stream)


def test_listings_and_sizes_are_never_stale(bucket):
    url = bucket.put("a", b"1")
    assert [entry.name for entry in storage.list_folder(bucket.url)] == ["a"]
    bucket.put("a", b"longer")
    assert storage.read_bytes(url, 100) == b"longer"
    storage.list_folder(bucket.url)
    assert storage.is_file(bucket.put("b", b"2"))
    assert [(entry.name, entry.size) for entry in storage.list_folder(bucket.url)] == [("a", 6), ("b", 1)]


def test_folder_markers_are_not_files(bucket):
    for name in ("data/", "data/part-0_$folder$", "data/sub/", "data/empty"):
        bucket.put(name, b"")
    listed = [(entry.name, entry.kind) for entry in storage.list_folder(f"{bucket.url}/data")]
    assert listed == [("empty", Kind.FILE), ("sub", Kind.FOLDER)]
    assert storage.list_folder(f"{bucket.url}/data/sub") == []
    assert storage.look_up(f"{bucket.url}/data/").kind is Kind.FOLDER
    assert storage.look_up(f"{bucket.url}/data/empty").kind is Kind.FILE


def test_a_listing_of_more_than_one_page_is_whole(bucket):
    names = [f"part-{i:05}" for i in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: bucket.put(name, b""), names))
    assert [entry.name for entry in storage.list_folder(bucket.url)] == names


def test_bad_credentials_are_not_retried_or_repeated(bucket, network, configure_s3):
    url = bucket.put("a", b"1")
    configure_s3(secret="not-the-secret")
    with pytest.raises(PermissionError, match="check the credentials") as caught:
        storage.look_up(url)
    assert "not-the-secret" not in str(caught.value)
    assert len(network.requests) == 1
