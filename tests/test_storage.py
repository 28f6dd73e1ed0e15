"""The storage verbs on the drivers that need no extra. S3 is in cluster/."""

import errno
import glob
import importlib.util
import os
import random
import uuid
import zipfile

import fsspec
import pytest

from t2t_guard import AuditError, audit, storage
from t2t_guard.redaction import without_secrets
from t2t_guard.storage import Kind
from tests.support import tfr

FILES = {"a.txt": b"alpha", "empty": b"", ".hidden": b"h", "sub/b.txt": b"beta", "sub/deep/c.txt": b"gamma"}
RECORD = tfr.frame(tfr.example({"inputs": [5, 1]}))


def write_local(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)


@pytest.fixture(params=["path", "file", "memory", "zip"])
def store(request, tmp_path):
    """A function that stores files, and returns their folder."""
    memory, root = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}"

    def put(files):
        if request.param == "memory":
            memory.pipe({f"{root}/{name}": content for name, content in files.items()})
            request.addfinalizer(lambda: memory.rm(root, recursive=True))
            return f"memory:/{root}"
        if request.param == "zip":
            with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
                for name, content in files.items():
                    archive.writestr(f"data/{name}", content)
            return f"zip://data::file://{tmp_path}/all.zip"
        return ("file://" if request.param == "file" else "") + write_local(tmp_path, files)

    return put


def test_a_listing_gives_names_kinds_and_sizes_in_order(store):
    entries = storage.list_folder(store(FILES))
    assert [(entry.name, entry.kind) for entry in entries if entry.kind is not Kind.FILE] == [("sub", Kind.FOLDER)]
    assert [(entry.name, entry.size) for entry in entries[:3]] == [(".hidden", 1), ("a.txt", 5), ("empty", 0)]


def test_looking_up_agrees_with_listing(store):
    folder = store(FILES)
    for entry in storage.list_folder(folder):
        assert storage.look_up(storage.join(folder, entry.name)) == entry


def test_a_missing_name_is_file_not_found(store):
    path = storage.join(store(FILES), "absent")
    for verb in (storage.look_up, storage.open_file):
        with pytest.raises(FileNotFoundError) as caught:
            verb(path)
        assert storage.describe(caught.value) == os.strerror(errno.ENOENT)
    assert not storage.is_file(path)


def test_a_file_is_not_a_folder(store):
    path = storage.join(store(FILES), "a.txt")
    with pytest.raises((NotADirectoryError, FileNotFoundError)):
        storage.look_up(storage.join(path, ""))


def test_a_folder_cannot_be_opened(store):
    with pytest.raises(OSError, match="a directory"):
        storage.open_file(store(FILES))


@pytest.mark.parametrize(
    "pattern", ["*", ".*", "*.txt", "*/b.txt", "**/*.txt", "s?b/[bc]*", "*/*/*", "no/*", "*/deep/**/c*"]
)
def test_globs_match_as_local_ones_do(store, tmp_path_factory, pattern):
    local = write_local(tmp_path_factory.mktemp("local"), FILES)
    expected = [os.path.relpath(path, local) for path in glob.glob(f"{local}/{pattern}", recursive=True)]
    folder = store(FILES)
    found = [storage.look_up(path).identity for path in storage.expand_glob(storage.join(folder, pattern))]
    assert found == [storage.look_up(storage.join(folder, name)).identity for name in sorted(expected)]


def test_any_mix_of_seeks_and_reads_gives_the_files_bytes(store):
    dice, size = random.Random(1), 9 * 2**20 + 17
    content = dice.getrandbits(8 * size).to_bytes(size, "little")
    with storage.open_file(storage.join(store({"big": content}), "big")) as stream:
        assert stream.seek(0, os.SEEK_END) == size
        position = stream.seek(0)
        for _ in range(60):
            if dice.random() < 0.3:
                position = stream.seek(dice.choice([0, size - 5, size, dice.randrange(size)]))
            room = memoryview(bytearray(dice.choice([0, 1, 4096, 2**16, 2**18, 5 * 2**20])))
            expected = content[position : position + len(room)]
            got = stream.read(len(room)) if dice.random() < 0.5 else bytes(room[: stream.readinto(room)])
            position += len(expected)
            assert (got == expected, stream.tell()) == (True, position)


def test_read_bytes_refuses_a_file_over_its_limit(store):
    folder = store(FILES)
    assert storage.read_bytes(storage.join(folder, "a.txt"), 5) == b"alpha"
    assert storage.read_bytes(storage.join(folder, "empty"), 5) == b""
    with pytest.raises(OSError, match="larger than 4 bytes"):
        storage.read_bytes(storage.join(folder, "a.txt"), 4)


def test_many_paths_are_answered_in_order_with_each_failure_in_its_place(store):
    folder = store(FILES)
    answers = storage.for_each(storage.look_up, [storage.join(folder, name) for name in ("sub", "absent", "a.txt")])
    assert (answers[0].kind, type(answers[1]), answers[2].size) == (Kind.FOLDER, FileNotFoundError, 5)


def test_a_listed_file_is_read_only_at_its_listed_size(store):
    path = storage.join(store(FILES), "a.txt")
    assert [storage.read_listed(path, size) for size in (4, 5, 6)] == [None, b"alpha", None]


def grow(path):
    with path.open("ab") as stream:
        stream.write(RECORD)


def replace_with_a_twin(path):
    twin, before = path.with_name("twin"), path.stat()
    twin.write_bytes(path.read_bytes()[::-1])
    os.utime(twin, ns=(before.st_atime_ns, before.st_mtime_ns))
    twin.replace(path)


CHANGES = {
    "grown": grow,
    "cut": lambda path: os.truncate(path, 3),
    "rewritten": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "replaced": replace_with_a_twin,
    "deleted": os.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_local_file_that_changes_while_it_is_read_raises(tmp_path, change):
    path = tmp_path / "shard"
    path.write_bytes(RECORD)
    os.utime(path, (0, 0))
    with pytest.raises(OSError, match=r"changed while|No such file"), storage.open_file(str(path)) as stream:
        assert stream.read() == RECORD
        CHANGES[change](path)
    assert stream.closed


def test_a_new_link_or_mode_is_no_change(tmp_path):
    path = tmp_path / "shard"
    path.write_bytes(RECORD)
    with storage.open_file(str(path)) as stream:
        os.link(path, tmp_path / "snapshot")
        path.chmod(0o400)
        assert stream.read() == RECORD


def test_a_change_does_not_hide_the_readers_own_error(tmp_path):
    path = tmp_path / "shard"
    path.write_bytes(RECORD)
    with pytest.raises(KeyError), storage.open_file(str(path)):
        grow(path)
        raise KeyError


def test_an_audit_finds_shards_and_their_vocabulary(store):
    vocabulary = b"'<pad>_'\n'<EOS>_'\n'a_'\n"
    report = audit(store({"p-train-00000-of-00001": RECORD * 2, "vocab.p.3.subwords": vocabulary}))
    assert (report.records, report.counts) == (2, {"id_too_large": 2})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("scheme", ["", "file://"])
def test_pipes_and_dangling_links_are_named_and_never_opened(tmp_path, scheme):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("nowhere")
    assert [entry.kind for entry in storage.list_folder(f"{scheme}{tmp_path}")] == [Kind.DANGLING, Kind.SPECIAL]
    with pytest.raises(OSError, match="not a regular file"):
        storage.open_file(f"{scheme}{tmp_path}/pipe")


@pytest.mark.parametrize(
    ("folder", "path"),
    [
        ("gs://bucket", "gs://bucket/name"),
        ("s3://bucket/a::b", "s3://bucket/a::b/name"),
        ("file:///", "file:///name"),
        ("memory://", "memory://name"),
        ("zip://inner::s3://bucket/all.zip", "zip://inner/name::s3://bucket/all.zip"),
        ("simplecache::s3://bucket", "simplecache::s3://bucket/name"),
    ],
)
def test_urls_are_joined_and_split(folder, path):
    assert storage.join(folder, "name") == path
    assert (storage.dirname(path), storage.basename(path)) == (folder, "name")


@pytest.mark.parametrize(
    "url",
    [
        "memory://me:hunter2@host/data",
        "s3://KEY:hunter2/hunter2@bucket/data",
        "memory://host/a.tfrecord?X-Amz-Expires=1&X-Amz-Signature=hunter2",
        "memory://host/a.tfrecord?sv=1&sig=hunter2",
        "zip://a::memory://host/all.zip?access_token=hunter2",
        "http://hunter2@127.0.0.1/a.tfrecord",
        "HTTPS://hunter2:x-oauth-basic@127.0.0.1/a.tfrecord",
        "zip://a::https://hunter2:@127.0.0.1/all.zip",
    ],
)
def test_a_url_with_a_secret_is_refused_before_it_can_reach_a_report(url):
    assert "hunter2" not in without_secrets(url)
    with pytest.raises(OSError, match="would be copied into reports"):
        storage.look_up(url)


@pytest.mark.parametrize(
    "url",
    [
        "abfs://container@account.dfs.core.windows.net/data",
        "sftp://me@host:22/data",
        "hdfs://host:8020/train@128",
        "github://org:repo@main/data",
        "https://host/@scope/data@2/a.tfrecord",
        "https://host?by=me@host",
        "s3://bucket/key=1/token=2/a:b@c",
    ],
)
def test_a_url_without_a_secret_is_not_taken_for_one(url):
    assert without_secrets(url) == url


def test_an_unknown_scheme_is_a_usage_error():
    with pytest.raises(AuditError, match="fsspec has no driver for s4://"):
        audit("s4://bucket/data")


@pytest.mark.skipif(importlib.util.find_spec("gcsfs") is not None, reason="gcsfs is installed")
def test_a_missing_driver_gets_an_install_hint():
    with pytest.raises(AuditError, match=r"gs:// is not installed: pip install gcsfs$"):
        audit("gs://bucket/data")


@pytest.mark.skipif(importlib.util.find_spec("apache_beam") is not None, reason="Beam is installed")
def test_a_missing_beam_gets_an_install_hint(tmp_path):
    with pytest.raises(AuditError, match=r"pip install apache-beam$"):
        audit(write_local(tmp_path, {"a.tfrecord": RECORD}), runner="DirectRunner")
    with pytest.raises(ImportError, match=r"pip install apache-beam$"):
        from t2t_guard import AuditRecords  # noqa: F401
