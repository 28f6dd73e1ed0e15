"""The real commands, on the stacks that have models: train once, then every path out of the checkpoint."""

from tests.support import t2t_stack as t2t  # isort: skip

import re
import shutil
import subprocess

import pytest
from tensor2tensor.data_generators import generator_utils

import problems
from tests.checkpoints.samples import shapes_of
from tests.support.shared import REPOSITORY
from tests.support.t2t_commands import run, script
from tests.support.tf_stack import HAS_MODELS, RELEASE, stops_with, tf

pytestmark = pytest.mark.skipif(not HAS_MODELS, reason="this TensorFlow has no Estimator, so no models")
needs_stock_commands = pytest.mark.skipif(RELEASE >= (2, 0), reason="stock commands start only on 1.15")

USR_DIR = f"--t2t_usr_dir={REPOSITORY / 'tests/support/faulty_problems'}"
MODEL = [
    "--worker_gpu=0",
    "--model=transformer",
    "--hparams_set=transformer_tiny",
    "--hparams=batch_size=64,num_hidden_layers=1,hidden_size=8,filter_size=8,num_heads=1,batch_shuffle_size=2",
]
BAD_INPUT = re.compile(r"t2t_guard: inputs\[[\d,]+\] = -1 is not in \[0, \d+\) \(problem example_")


def command(tool):
    """The stock script where it starts, so that the mixin alone is what guards."""
    return [f"t2t-{tool}"] if RELEASE < (2, 0) else ["t2t-guard", tool]


def train(how, problem, data_dir, output_dir, *flags):
    common = [USR_DIR, *MODEL, f"--data_dir={data_dir}", f"--output_dir={output_dir}", "--train_steps=2"]
    return run(*how, *common, f"--problem={problem}", "--schedule=train", *flags)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for problem in (problems.examples.ExampleCleanGuarded(), problems.examples.ExampleLeaky()):
        problem.generate_data(str(folder), str(folder))
    return folder


@pytest.fixture(scope="module")
def checkpoint(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    schedule = ["--schedule=continuous_train_and_eval", "--eval_steps=1"]
    outcome = train(command("trainer"), "example_clean_guarded", shards, folder, *schedule)
    assert outcome.status == 0, outcome.output
    (folder / "log").write_text(outcome.output)
    return folder


@pytest.fixture
def decode(shards, checkpoint, tmp_path):
    def decode(*flags, problem="example_sloppy_guarded", how=None, data_dir=shards, typed=""):
        common = [
            USR_DIR,
            *MODEL,
            f"--data_dir={data_dir}",
            f"--output_dir={checkpoint}",
            f"--problem={problem}",
        ]
        small = [
            "--decode_hparams=beam_size=2,extra_length=2,num_samples=2",
            f"--decode_to_file={tmp_path}/out",
        ]
        return run(*(how or command("decoder")), *common, *small, *flags, typed=typed)

    return decode


def test_the_guarded_clean_example_trains_and_evaluates_logging_its_bounds_once(checkpoint):
    log = (checkpoint / "log").read_text()
    assert tf.train.latest_checkpoint(str(checkpoint)).endswith("-2")
    assert "Saving dict for global step 2" in log
    assert log.count("INFO:tensorflow:t2t_guard: checking inputs in [0, ") == 1


@needs_stock_commands
def test_the_stock_trainer_dies_on_the_leaky_example_with_tensorflows_message(shards, tmp_path):
    outcome = train(["t2t-trainer"], "example_leaky", shards, tmp_path)
    assert outcome.status != 0
    assert re.search(r"indices\[[\d,]+\] = -1 is not in \[0, \d+\)", outcome.output), outcome.output


@needs_stock_commands
def test_the_stock_trainer_stops_on_the_guarded_leaky_example_with_our_message(shards, tmp_path):
    outcome = train(["t2t-trainer"], "example_leaky_guarded", shards, tmp_path)
    assert outcome.status != 0
    assert BAD_INPUT.search(outcome.output) and "indices[" not in outcome.output, outcome.output


def test_the_launcher_guards_an_unedited_problem_and_ends_with_shard_and_record(shards, tmp_path):
    outcome = train(["t2t-guard", "trainer"], "example_leaky", shards, tmp_path)
    assert outcome.status == 1
    assert BAD_INPUT.search(outcome.output) and "Traceback" not in outcome.output, outcome.output
    last_line = outcome.output.splitlines()[-1]
    assert "--vocab_size" not in outcome.output and "(problem example_leaky, vocab.example_leaky" in last_line
    assert re.search(r"example_leaky-train-\d{5}-of-\d{5} record \d+: inputs\[\d\] = -1", last_line), last_line


@needs_stock_commands
def test_the_leaky_example_trains_on_the_stock_trainer_after_repair(shards, tmp_path):
    audit = [script("t2t-audit"), f"--data_dir={shards}", "--problem=example_leaky"]
    subprocess.run([*audit, f"--repair_dir={tmp_path}/repaired"])
    outcome = train(["t2t-trainer"], "example_leaky", tmp_path / "repaired", tmp_path / "model")
    assert outcome.status == 0, outcome.output


def test_the_launcher_refuses_to_generate_the_leaky_example_and_generates_the_clean_one(tmp_path):
    flags = [f"--t2t_usr_dir={REPOSITORY / 'problems'}", f"--data_dir={tmp_path}", f"--tmp_dir={tmp_path}"]
    # In a process from scratch, since datagen's flags clash with the trainer's.
    both = [script("t2t-guard"), "datagen", *flags, "--problem=example_clean,example_leaky"]
    process = subprocess.run(both, capture_output=True, text=True)
    assert process.returncode == 1
    assert re.search(r"= -1 .* sample \d+ \(from 0\) .* whose text is '\w+", process.stderr.splitlines()[-1])
    assert (tmp_path / "manifest.example_clean.json").exists()
    assert not list(tmp_path.glob("example_leaky*"))


def test_the_trained_checkpoint_has_the_shapes_that_tensorflow_lists(checkpoint):
    assert shapes_of(checkpoint) == {name: tuple(shape) for name, shape in tf.train.list_variables(str(checkpoint))}


def with_changed_vocabulary(shards, folder, change):
    shutil.copytree(shards, folder)
    (vocabulary,) = folder.glob("vocab.example_clean*")
    vocabulary.write_text("".join(change(vocabulary.read_text().splitlines(keepends=True))))
    return folder


def reordered(lines):
    return [*lines[:2], *lines[3:], lines[2]]


def assert_stopped_before_the_model(outcome, reason):
    assert outcome.status == 1 and reason in outcome.output.splitlines()[-1], outcome.output
    assert "Calling model_fn" not in outcome.output and "Traceback" not in outcome.output


def test_the_launcher_does_not_train_on_shards_of_a_vocabulary_that_was_since_reordered(shards, tmp_path):
    data_dir = with_changed_vocabulary(shards, tmp_path / "data", reordered)
    outcome = train(["t2t-guard", "trainer"], "example_clean", data_dir, tmp_path / "model")
    assert_stopped_before_the_model(outcome, "is not the vocabulary that the shards were written with")


def test_the_launcher_says_why_a_subclass_does_not_read_its_parents_shards(shards, tmp_path):
    outcome = train(["t2t-guard", "trainer"], "example_other_vocabulary", shards, tmp_path)
    assert_stopped_before_the_model(outcome, "because it defines approx_vocab_size")


@pytest.mark.parametrize("tool", ["decoder", "exporter"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [(reordered, "is not the vocabulary that the model in"), (lambda lines: lines[:-1], "It cannot be restored")],
)
def test_the_launcher_uses_no_checkpoint_with_another_vocabulary(shards, checkpoint, tmp_path, tool, change, reason):
    data_dir = with_changed_vocabulary(shards, tmp_path / "data", change)
    (data_dir / "manifest.example_clean.json").unlink()
    flags = [USR_DIR, *MODEL, "--problem=example_clean", f"--data_dir={data_dir}"]
    where = f"--output_dir={checkpoint}" if change is reordered else f"--checkpoint_path={checkpoint}/model.ckpt-2"
    assert_stopped_before_the_model(run("t2t-guard", tool, *flags, where), reason)


def test_the_decoder_goes_by_the_manifest_where_training_was_not_guarded(shards, checkpoint, tmp_path):
    data_dir = with_changed_vocabulary(shards, tmp_path / "data", reordered)
    shutil.copytree(checkpoint, tmp_path / "model", ignore=shutil.ignore_patterns("trained_vocabularies.json"))
    flags = [USR_DIR, *MODEL, "--problem=example_clean", f"--data_dir={data_dir}", f"--output_dir={tmp_path}/model"]
    outcome = run("t2t-guard", "decoder", *flags, "--decode_interactive", typed="q\n")
    assert_stopped_before_the_model(outcome, "according to manifest.example_clean.json")


@needs_stock_commands
def test_the_mixin_alone_stops_the_stock_decoder_on_a_reordered_vocabulary(decode, shards, tmp_path):
    outcome = decode(
        problem="example_clean_guarded", data_dir=with_changed_vocabulary(shards, tmp_path / "d", reordered)
    )
    assert outcome.status != 0 and "is not the vocabulary that the model in" in outcome.output.splitlines()[-1]


def test_decoding_a_good_file_writes_a_line_for_each(decode, tmp_path):
    (tmp_path / "in").write_text("amber moss\npine\n")
    outcome = decode(f"--decode_from_file={tmp_path}/in")
    assert outcome.status == 0, outcome.output
    assert (tmp_path / "out").read_bytes().count(b"\n") >= 2


def test_decoding_a_bad_file_names_the_line(decode, tmp_path):
    (tmp_path / "in").write_text("amber moss\npine ?\n")
    outcome = decode(f"--decode_from_file={tmp_path}/in")
    assert outcome.status != 0
    assert BAD_INPUT.search(outcome.output) and "from 'pine ?'" in outcome.output, outcome.output


def test_the_prompt_decodes_a_good_line_and_stops_at_a_bad_one(decode):
    outcome = decode("--decode_interactive", typed="amber moss\npine ?\nq\n")
    assert outcome.status != 0
    assert outcome.output.count("INTERACTIVE MODE") == 2
    assert BAD_INPUT.search(outcome.output) and "from 'pine ?'" in outcome.output, outcome.output


def test_the_launcher_also_checks_a_label_typed_at_the_prompt(decode):
    how = ["t2t-guard", "decoder"]
    outcome = decode("--decode_interactive", problem="example_clean", how=how, typed="it=label\n3\n-1\nq\n")
    assert outcome.status == 1
    assert outcome.output.count("INTERACTIVE MODE") == 3
    assert BAD_INPUT.match(outcome.output.splitlines()[-1]), outcome.output


def test_scoring_passes_a_good_line_and_stops_at_a_bad_one(decode, tmp_path):
    (tmp_path / "in").write_text("amber moss\tmoss amber\npine\t? pine\n")
    outcome = decode(f"--score_file={tmp_path}/in")
    assert outcome.status != 0
    assert re.search(r"t2t_guard: targets\[0\] = -1 .* from '\? pine'", outcome.output), outcome.output


def test_decoding_from_the_dataset_stops_at_a_bad_record_after_the_good_ones(decode, shards, data_dir):
    for vocabulary in shards.glob("vocab.example_clean*"):
        (data_dir / vocabulary.name).write_bytes(vocabulary.read_bytes())
    t2t.write_shards(data_dir, "example_clean", [{"inputs": [i, 1], "targets": [1]} for i in (5, -1)])
    one_by_one = "--decode_hparams=beam_size=1,extra_length=2,batch_size=1"
    outcome = decode(one_by_one, problem="example_clean_guarded", data_dir=data_dir)
    assert outcome.status != 0
    assert outcome.output.count("INFO:tensorflow:Inference results INPUT") == 1
    assert BAD_INPUT.search(outcome.output), outcome.output


def test_an_exported_model_answers_good_requests_and_refuses_bad_ones(shards, checkpoint, tmp_path):
    flags = [
        USR_DIR,
        *MODEL,
        f"--data_dir={shards}",
        f"--output_dir={checkpoint}",
        f"--export_dir={tmp_path}",
    ]
    small = ["--decode_hparams=beam_size=1,extra_length=2", "--noas_text"]
    outcome = run("t2t-guard", "exporter", *flags, *small, "--problem=example_clean")
    assert outcome.status == 0, outcome.output
    with tf.Graph().as_default(), tf.Session() as session:
        (model,) = tmp_path.iterdir()
        signature = tf.saved_model.loader.load(session, ["serve"], str(model)).signature_def["serving_default"]

        def ask(inputs):
            request = generator_utils.to_example({"inputs": inputs, "targets": [-1]}).SerializeToString()
            return session.run(signature.outputs["outputs"].name, {signature.inputs["input"].name: [request]})

        assert len(ask([5, 1])) == 1
        for bad in (-1, 2**32 + 5):
            with stops_with(f"inputs[1] = {bad} is not in", "Encode the request"):
                ask([5, bad, 1])


def test_the_bounds_outlive_serving_which_overwrites_the_problems_hparams(data_dir):
    problem = t2t.guarded(t2t.TinyLm)
    with tf.Graph().as_default(), tf.Session() as session:
        receiver = problem.serving_input_fn(t2t.model_hparams(data_dir))
        request = generator_utils.to_example({"targets": [20]}).SerializeToString()
        with stops_with("targets[0] = 20"):
            session.run(receiver.features, {receiver.receiver_tensors["input"]: [request]})
    assert problem.id_rules()["targets"].vocab_size == 20
