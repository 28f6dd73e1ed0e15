"""Models by their name on the Hugging Face hub: from its local cache, and through its client from a small server."""

import hashlib
import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import fsspec
import pytest

from t2t_guard import AuditError, audit, load_rules, storage
from t2t_guard.checkpoints import read_model
from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model, write_safetensors
from tests.support import records, tfr
from tests.support.installed import import_or_skip

COMMIT = "0123456789" * 4
RECORD = tfr.frame(tfr.example({"input_ids": [5, 6]}))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """It holds `org/bert`. The working directory holds `train.tfrecord`, whose largest id is 99."""
    repository = tmp_path / "cache/models--org--bert"
    (repository / "snapshots").mkdir(parents=True)
    write_model(repository / "snapshots" / COMMIT, BERT, BERT_CONFIG, tokens=100)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    records.write(tmp_path / "train.tfrecord", [{"input_ids": [2, 99, 3]}])


@pytest.mark.parametrize("option", ["checkpoint", "vocab_file"])
@pytest.mark.parametrize("name", ["org/bert", "hf://org/bert", f"hf://org/bert@{COMMIT}/config.json"])
def test_a_name_is_taken_from_the_cache(cache, option, name):
    report = audit("train.tfrecord", **{option: name})
    assert (report.status, report.features[0].vocab_size) == ("clean", 100)
    assert load_rules(name)["input_ids"].vocab_size == 100


def test_a_folder_of_that_name_outranks_the_cache(cache):
    Path("org").mkdir()
    write_model(Path("org/bert"), config={"vocab_size": 50})
    assert audit("train.tfrecord", checkpoint="org/bert").status == "faulty"


def test_an_adapters_base_is_taken_from_the_cache(cache, tmp_path):
    write_safetensors(tmp_path / "adapter_model.safetensors", {"base_model.model.bert.query.lora_A.weight": (2, 8)})
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "org/bert"}))
    report = audit("train.tfrecord", checkpoint=tmp_path)
    assert (report.status, report.features[0].vocab_size) == ("clean", 100)


@pytest.mark.parametrize("option", ["checkpoint", "vocab_file"])
@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("org/gone", "to read it from the hub, pass hf://org/gone"),
        ("hf://org/gone", "not in the Hugging Face cache, and HF_HUB_OFFLINE is set"),
        ("cache/gone", "No such file or directory"),
        ("gone/vocab.txt", "No such file or directory"),
    ],
)
def test_only_what_could_be_a_name_gets_a_hint(cache, option, name, ending):
    with pytest.raises(AuditError) as raised:
        audit("train.tfrecord", **{option: name})
    assert str(raised.value).endswith(ending)


def test_data_is_never_taken_from_the_cache_which_may_hold_part_of_it(cache):
    with pytest.raises(AuditError, match="HF_HUB_OFFLINE is set"):
        audit("hf://org/bert", vocab_size=100)


def test_the_cache_is_where_the_hubs_client_writes_it():
    downloaded = import_or_skip("huggingface_hub").hf_hub_download("google-t5/t5-small", "config.json")
    assert read_model("google-t5/t5-small").folder == str(Path(downloaded).parent)


class Hub(BaseHTTPRequestHandler):
    """Serves the model `org/data`, whose files are `server.files`. Any other is private."""

    def do_GET(self):
        files, path = self.server.files, self.path.partition("?")[0]
        self.server.requests.append(path)
        blobs = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        if "/org/data" not in path:
            self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": blobs[name]} for name in files]
            self.answer(200, json.dumps(listing).encode())
        elif "/resolve/" in path:
            start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.answer(206, files[path.rpartition("/")[2]][start : last + 1])
        else:
            commit = hashlib.sha256(repr(blobs).encode()).hexdigest()[:40]
            self.answer(200, json.dumps({"id": "org/data", "sha": commit}).encode())

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    import_or_skip("huggingface_hub").HfFileSystem.clear_instance_cache()  # A port may be given out again.
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {}, []
        endpoint = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": endpoint, "token": False})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("workers", [1, 4])
def test_a_folder_is_listed_once_for_all_files_and_workers(hub, workers):
    hub.files = {f"train-{number}.tfrecord": RECORD for number in range(30)}
    report = audit("hf://org/data", vocab_size=100, workers=workers)
    assert (report.status, report.records) == ("clean", 30)
    assert sum("/tree/" in path for path in hub.requests) == 1


def test_a_file_that_is_replaced_by_one_of_the_same_size_is_seen_to_change(hub):
    hub.files["a.bin"] = bytes(200_000)
    with pytest.raises(OSError, match="changed while"), storage.open_file("hf://org/data/a.bin") as stream:
        stream.read(1)
        hub.files["a.bin"] = b"\1" * 200_000
        stream.read()


@pytest.mark.parametrize("option", ["data_dir", "checkpoint", "vocab_file"])
def test_a_private_repository_gets_the_hint_to_log_in(hub, tmp_path, option):
    data = records.write(tmp_path / "train.tfrecord", [{"input_ids": [5]}])
    with pytest.raises(AuditError, match="if it is private, set HF_TOKEN"):
        audit(**{"data_dir": data, option: "hf://org/secret"})


def test_a_mistyped_path_is_sent_nowhere(hub, tmp_path):
    data = records.write(tmp_path / "train.tfrecord", [{"input_ids": [5]}])
    for option in ("checkpoint", "vocab_file"):
        with pytest.raises(AuditError, match="hf://org/data"):
            audit(data, **{option: "org/data"})
    assert not hub.requests
