import copy
import inspect
import io
import pickle
import subprocess
import sys
import weakref

import pytest

from t2t_guard import BadIdError, guard_embeddings
from tests.support.doc_sessions import assert_page_runs_as_shown
from tests.support.installed import import_or_skip, needs_torch

torch = import_or_skip("torch")
nn = torch.nn

sees_indexing = needs_torch(2, 4)  # Older releases do not show `weight[ids]` to the guard, which then warns.

GOOD = torch.tensor([[0, 9, 3], [1, 1, 2]])
BAD = torch.tensor([[0, 9, 3], [1, 10, 12]])


class Chatbot(nn.Module):
    def __init__(self, words=10):
        super().__init__()
        self.encoder = nn.ModuleDict({"embedding": nn.Embedding(words, 4), "gru": nn.GRU(4, 4, batch_first=True)})
        self.decoder = nn.ModuleDict({"embedding": nn.Embedding(words, 4), "gru": nn.GRU(4, 4, batch_first=True)})
        self.out = nn.Linear(4, words)

    def forward(self, question, answer=GOOD):
        _, state = self.encoder.gru(self.encoder.embedding(question))
        return self.out(self.decoder.gru(self.decoder.embedding(answer), state)[0])


class Shifted(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids + 1)


class Indexed(nn.Embedding):
    def forward(self, ids):
        return self.weight[ids]


class Sliced(nn.Embedding):
    def forward(self, ids):
        return self.weight[ids, :2]


class Selected(nn.Embedding):
    def forward(self, ids):
        return self.weight.index_select(0, ids.flatten())


class Normalised(nn.Embedding):
    def forward(self, ids):
        return nn.functional.embedding(weight=self.weight / self.weight.norm(), input=ids)


class Native(nn.Embedding):
    def forward(self, ids):
        return torch.embedding(self.weight, ids)


class WithOverflow(nn.Embedding):
    def __init__(self):
        super().__init__(10, 4)
        self.overflow = nn.Embedding(3, 4)

    def forward(self, ids):
        return super().forward(ids.clamp(max=9)) + self.overflow((ids - 10).clamp(min=0))


def small_model(table=nn.Embedding):
    return nn.Sequential(table(10, 4), nn.Linear(4, 2))


def guarded(model):
    guard_embeddings(model)
    return model


def assert_is_guarded(model):
    with pytest.raises(BadIdError, match=r"= 10 is not in \[0, 10\)"):
        model(BAD)


def assert_is_unguarded(model):
    with pytest.raises(IndexError, match="index out of range in self"):
        model(BAD)


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def test_chatbot_whose_vocabulary_outgrew_its_table_stops_in_the_forward_pass():
    with pytest.raises(BadIdError) as caught:
        guarded(Chatbot())(GOOD, BAD)
    assert str(caught.value) == (
        "t2t_guard: Chatbot.decoder.embedding input[1,1] = 10 is not in [0, 10) (the table has 10 rows).\n"
        "These ids need 13 rows. Enlarge the table, or encode with the vocabulary that it was built for."
    )


@pytest.mark.parametrize("value", [-1, -100, -(2**62)])
def test_negative_id_is_not_blamed_on_the_size_of_the_table(value):
    with pytest.raises(BadIdError, match=rf"input\[1\] = {value} .*\nNo table has negative rows"):
        guarded(nn.Embedding(10, 4, padding_idx=-1))(torch.tensor([3, value]))


@pytest.mark.parametrize(
    "ids, where",
    [
        (torch.tensor(10), "input = 10 "),
        (BAD.int(), r"input\[1,1\] = 10 "),
        (BAD.t(), r"input\[1,1\] = 10 "),
        (torch.tensor([[[2**32 + 5]]]), r"input\[0,0,0\] = 4294967301 "),
    ],
    ids=["scalar", "int32", "transposed", "past 32 bits"],
)
def test_bad_id_is_located_in_any_layout(ids, where):
    with pytest.raises(BadIdError, match=where):
        guarded(nn.Embedding(10, 4))(input=ids)


@needs_torch(2, 6)
def test_bad_id_is_located_in_a_jagged_tensor():
    with pytest.raises(BadIdError, match=r"input\[1,1\] = 10 "):
        guarded(nn.Embedding(10, 4))(torch.nested.nested_tensor([GOOD[0], BAD[1, :2]], layout=torch.jagged))


@pytest.mark.parametrize(
    "rows, ids, cause",
    [
        (10, [3, 2**32 - 1], r"4294967295 \(-1 stored as uint32\)\. Keep ids as int64"),
        (119547, [3, -32000, -5], "wrapped as int16"),
        (50, range(1800, 90001, 1800), "only 50 distinct ids.*number them from 0"),
    ],
)
def test_last_sentence_is_the_auditors_cause_and_asks_for_no_larger_table(rows, ids, cause):
    with pytest.raises(BadIdError, match=cause) as caught:
        guarded(nn.Embedding(rows, 1))(torch.tensor(ids))
    assert "These ids need" not in str(caught.value)


def test_ids_without_values_pass():
    assert guarded(nn.Embedding(10, 4))(GOOD[:0]).shape == (0, 3, 4)
    assert guarded(nn.Embedding(10, 4, device="meta"))(BAD.to("meta")).shape == (2, 3, 4)


def test_float_ids_get_pytorchs_own_error():
    with pytest.raises(RuntimeError, match="scalar types"):
        guarded(nn.Embedding(10, 4))(GOOD.float())


def test_bag_checks_its_ids_and_not_its_offsets():
    bag = guarded(nn.EmbeddingBag(3, 4))
    assert bag(torch.ones(9, dtype=torch.long), torch.tensor([0, 8])).shape == (2, 4)
    with pytest.raises(BadIdError, match=r"EmbeddingBag input\[1\] = 3 "):
        bag(torch.tensor([1, 3]), offsets=torch.tensor([0]))


@pytest.mark.parametrize("table", [pytest.param(Indexed, marks=sees_indexing), Sliced, Selected, Normalised, Native])
def test_subclass_is_checked_however_it_looks_up(table):
    model = table(10, 4)
    expected = model(GOOD)
    assert torch.equal(guarded(model)(GOOD), expected)
    assert_is_guarded(model)


def test_subclass_is_judged_by_the_ids_it_looks_up_and_not_by_its_arguments():
    table = guarded(Shifted(10, 4))
    assert torch.equal(table(torch.tensor(-1)), table.weight[0])
    with pytest.raises(BadIdError, match="= 10 is not in"):
        table(torch.tensor(9))


def test_table_inside_a_table_has_its_own_bound_and_name():
    table = guarded(WithOverflow())
    assert table(torch.tensor([12])).shape == (1, 4)
    with pytest.raises(BadIdError, match=r"WithOverflow.overflow input\[0\] = 3 is not in \[0, 3\)"):
        table(torch.tensor([13]))


def test_hook_that_mends_the_ids_runs_before_the_check():
    table = guarded(nn.Embedding(10, 4))
    table.register_forward_pre_hook(lambda _, args: args[0] % 10)
    assert table(BAD).shape == (2, 3, 4)


def test_direct_call_of_a_models_forward_is_checked():
    assert_is_guarded(guarded(small_model()).forward)


def test_model_that_calls_a_tables_forward_directly_is_named_as_unchecked():
    class Direct(Chatbot):
        def encode(self, ids):
            return self.words.forward(ids)

    model = Direct()
    model.words = nn.Embedding(10, 4)
    with pytest.warns(UserWarning, match=r"Direct.words is not checked where Direct calls words.forward\(...\)"):
        guard_embeddings(model)


def test_interrupt_inside_a_watched_table_leaves_nothing_after_its_next_call():
    class Interrupted(Shifted):
        def forward(self, ids):
            if ids is BAD:
                raise KeyboardInterrupt
            return super().forward(ids)

    table = guarded(Interrupted(20, 4))
    for ids, error in ((BAD, KeyboardInterrupt), (GOOD + 20, BadIdError)):
        with pytest.raises(error):
            table(ids)
    assert not torch.overrides.has_torch_function((GOOD,))


def test_table_that_is_tied_to_a_smaller_one_names_the_tie():
    model = guarded(nn.ModuleDict({"source": nn.Embedding(2500, 4), "target": nn.Embedding(3580, 4)}))
    model.target.weight = model.source.weight
    expected = (
        r"\nThe table was built with 3580 rows, but its weight is tied to that of ModuleDict.source, which has 2500"
    )
    for table in (model.target, torch.compile(model.target, backend="aot_eager")):
        with pytest.raises(BadIdError, match=expected):
            table(torch.tensor([2500]))
    model.target.weight = nn.Parameter(torch.zeros(2000, 4))
    with pytest.raises(BadIdError, match="but its weight was replaced by one of 2000"):
        model.target(torch.tensor([2500]))


@pytest.mark.parametrize(
    "rows, highest, start",
    [
        (1683, 1683, "These ids need 1684 rows. Enlarge"),
        (32000, 32099, "These ids need 32100 rows. Enlarge"),
        (1683, 3364, "The ids reach 3364, far past the end. .* numbered twice"),
        (50, 99, "The ids reach 99, far past the end"),
    ],
)
def test_only_ids_just_past_the_end_are_first_told_to_enlarge_the_table(rows, highest, start):
    with pytest.raises(BadIdError, match=rf"\n{start}"):
        guarded(nn.Embedding(rows, 1))(torch.tensor([3, highest]))


@pytest.mark.parametrize(
    "name, expected",
    [
        ("wte", "word table.*\n.*Enlarge"),
        ("pos_emb", "position table.*\n.*truncate"),
        ("wpe", "position table"),
        ("tokenTypeEmbedding", "token-type table.*\n.*token_type_ids"),
        ("posts", r"\(the table has"),
    ],
)
def test_tables_are_told_apart_by_name(name, expected):
    with pytest.raises(BadIdError, match=expected):
        guarded(nn.ModuleDict({name: nn.Embedding(10, 4)}))[name](BAD)


@pytest.mark.parametrize("model, lookups", [(Chatbot(), 2), (WithOverflow(), 2), (Selected(10, 4), 1)])
def test_each_lookup_reads_from_the_device_once(model, lookups):
    reads = []

    class Reads(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func.__name__ in ("tolist", "item", "cpu", "numpy", "__bool__", "__int__", "__index__"):
                reads.append(func.__name__)
            return func(*args, **(kwargs or {}))

    guard_embeddings(model)
    guard_embeddings(model)
    with Reads():
        model(
            *[GOOD.int()] * len(inspect.signature(model.forward).parameters)
        )  # As on a device: host int64 has a shortcut.
    assert len(reads) == lookups


def test_outputs_gradients_and_state_are_unchanged():
    plain = Chatbot()
    model = guarded(copy.deepcopy(plain))
    outputs = [each(GOOD) for each in (plain, model)]
    for output in outputs:
        output.square().sum().backward()
    assert torch.equal(*outputs)
    assert all(torch.equal(a.grad, b.grad) for a, b in zip(plain.parameters(), model.parameters()))
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert repr(model) == repr(plain)
    assert inspect.signature(model.encoder.embedding.forward) == inspect.signature(plain.encoder.embedding.forward)


def test_random_parametrization_draws_the_same_numbers():
    table = nn.Embedding(10, 4)
    nn.utils.parametrize.register_parametrization(table, "weight", nn.Dropout(0.5))
    torch.manual_seed(0)
    expected = table(GOOD)
    torch.manual_seed(0)
    assert torch.equal(guarded(table)(GOOD), expected)
    assert_is_guarded(table)


def test_resized_table_is_followed():
    table = guarded(nn.Embedding(10, 4))
    table.weight = nn.Parameter(torch.zeros(13, 4))
    assert table(BAD).shape == (2, 3, 4)
    table.weight.data = torch.zeros(5, 4)
    with pytest.raises(BadIdError, match=r"= 9 is not in \[0, 5\)"):
        table(GOOD)


def test_replaced_table_is_followed_without_a_call_of_the_whole_model():
    model = guarded(Chatbot(words=20))
    model.encoder["embedding"] = nn.Embedding(10, 4)
    model.added = small_model()
    assert_is_guarded(model.encoder.embedding)
    with pytest.raises(BadIdError, match=r"Chatbot\.added\.0 input"):
        model.added(BAD)


def test_handle_lists_the_tables_that_are_guarded_now():
    model = Chatbot()
    with guard_embeddings(model) as handle:
        assert handle.tables == {"Chatbot.encoder.embedding": 10, "Chatbot.decoder.embedding": 10}
        model.decoder["embedding"] = nn.EmbeddingBag(7, 4)
        assert handle.tables == {"Chatbot.encoder.embedding": 10, "Chatbot.decoder.embedding": 7}
    assert handle.tables == {}


@pytest.mark.parametrize("clone", [lambda model: model, copy.deepcopy], ids=["model", "copy"])
def test_guard_returns_after_a_library_replaces_or_deletes_forward(clone):
    model = clone(guarded(small_model()))
    model[0].forward = lambda ids: nn.functional.embedding(ids, model[0].weight)
    assert_is_guarded(model)
    del model[0].forward
    assert_is_guarded(model)


def test_layer_of_any_class_that_calls_the_lookup_function_is_checked():
    class Words(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(10, 4))

        def forward(self, ids):
            return nn.functional.embedding(ids, self.weight)

    model = nn.Sequential(Words())
    assert guard_embeddings(model).tables == {"Sequential.0": 10}
    assert_is_guarded(model)


@pytest.mark.filterwarnings("error:t2t_guard")
@pytest.mark.parametrize("table", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize("guard_first", [False, True])
def test_quantised_table_is_checked(table, guard_first):
    model = nn.Sequential(table(10, 4))
    model[0].qconfig = torch.ao.quantization.float_qparams_weight_only_qconfig
    handle = guard_embeddings(model) if guard_first else None
    torch.ao.quantization.convert(model, inplace=True)
    handle = handle or guard_embeddings(model)
    assert "quantized" in type(model[0]).__module__
    assert_is_guarded(model)
    assert model(GOOD).shape[-1] == 4
    assert handle.tables == {"Sequential.0": 10}


def test_scripted_table_is_named_as_unchecked():
    model = nn.ModuleDict({"plain": nn.Embedding(10, 4), "scripted": torch.jit.script(nn.Embedding(5, 4))})
    with pytest.warns(UserWarning, match=r"ModuleDict\.scripted is not checked"):
        assert guard_embeddings(model).tables == {"ModuleDict.plain": 10}


def test_subclass_whose_lookup_cannot_be_seen_is_named_as_unchecked():
    class Gathered(nn.Embedding):
        def forward(self, ids):
            return self.weight.gather(0, ids.reshape(-1, 1))

    with pytest.warns(UserWarning, match="Gathered is not checked"):
        guarded(Gathered(10, 4))(GOOD)


def test_other_models_are_left_alone():
    with guard_embeddings(small_model()):
        assert_is_unguarded(small_model())


def test_removal_leaves_no_trace():
    model = small_model()
    before = [set(vars(module)) for module in model.modules()]
    with guard_embeddings(model) as handle:
        replaced, model[0] = model[0], nn.Embedding(10, 4)
        assert_is_guarded(model)
    handle.remove()
    assert [set(vars(module)) for module in model.modules()] == before
    assert not model._forward_pre_hooks
    assert_is_unguarded(replaced)
    model[0] = nn.Embedding(10, 4)
    assert_is_unguarded(model)


@pytest.mark.parametrize("part", [lambda model: model, lambda model: model[0]], ids=["whole", "table"])
def test_guard_stays_until_its_last_handle_is_removed(part):
    model = small_model()
    with guard_embeddings(model):
        guard_embeddings(part(model)).remove()
        assert_is_guarded(model)
    assert_is_unguarded(model)


def test_wrappers_of_other_libraries_survive_on_either_side_of_the_guard():
    table = nn.Embedding(10, 4)
    plain = table.forward
    table.forward = lambda ids: plain(ids) * 2
    with guard_embeddings(table):
        inner = table.forward
        table.forward = lambda ids: inner(ids) + 1
        assert_is_guarded(table)
    assert torch.equal(table(GOOD), plain(GOOD) * 2 + 1)
    assert_is_unguarded(table)


@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded, lambda m: pickle.loads(pickle.dumps(m))])
def test_copy_has_its_own_weights_and_its_own_guard(clone):
    model = small_model()
    with guard_embeddings(model):
        twin = clone(model)
    nn.init.zeros_(twin[0].weight)
    assert not twin[0](GOOD).any()
    assert_is_guarded(twin)
    twin[0] = nn.Embedding(10, 4)
    assert_is_guarded(twin)
    guard_embeddings(twin).remove()
    assert_is_unguarded(twin)


def test_new_hooks_of_an_unpickled_model_do_not_take_the_guards_place(monkeypatch):
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)
    table = saved_and_loaded(guarded(nn.Embedding(10, 4)))
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)  # As in a new process.
    for _ in range(5):
        table.register_forward_pre_hook(lambda module, args: None)
    assert_is_guarded(table)


@pytest.mark.filterwarnings("error:t2t_guard")
@pytest.mark.parametrize("place", ["outermost", "inner"])
@pytest.mark.parametrize("splits", [False, True])
def test_watched_table_is_checked_wherever_the_compiled_graph_begins_or_ends(place, splits):
    class Split(nn.Embedding):
        def forward(self, ids):
            torch._dynamo.graph_break()
            return super().forward(ids)

    model = (Split if splits else Normalised)(10, 4)
    model = model if place == "outermost" else nn.Sequential(model)
    expected, compiled = model(GOOD), torch.compile(guarded(model), backend="aot_eager")
    if torch.__version__ < "2.7":
        with pytest.warns(UserWarning, match="is not checked in compiled code, which needs PyTorch 2.7"):
            torch.testing.assert_close(compiled(GOOD), expected)
        return
    for _ in range(2):
        torch.testing.assert_close(compiled(GOOD), expected)
        assert_is_guarded(compiled)
    assert not torch.overrides.has_torch_function((GOOD,))


def test_code_that_was_compiled_for_an_unguarded_twin_is_not_reused():
    model = guarded(small_model())
    torch.compile(small_model(), backend="aot_eager")(GOOD)
    assert_is_guarded(torch.compile(model, backend="aot_eager"))


def test_guarded_model_is_freed_at_once():
    model = guarded(small_model())
    model(GOOD)
    references = [weakref.ref(model), weakref.ref(model[0])]
    del model
    assert [reference() for reference in references] == [None, None]


def test_shallow_copy_outlives_its_original():
    twin = copy.copy(guarded(nn.Embedding(10, 4)))
    assert twin(GOOD).shape == (2, 3, 4)
    assert_is_guarded(twin)


def test_data_parallel_replica_is_guarded_and_uses_its_own_weights():
    replica = guarded(nn.Embedding(10, 4))._replicate_for_data_parallel()
    replica.weight = torch.zeros(10, 4)
    assert not replica(GOOD).any()
    assert_is_guarded(replica)


def test_per_sample_gradients_are_checked():
    model = guarded(small_model())
    gradient = torch.func.grad(lambda weights, ids: torch.func.functional_call(model, weights, ids).sum())
    weights = dict(model.named_parameters())
    per_sample = torch.vmap(lambda ids: gradient(weights, ids))
    assert per_sample(GOOD)["0.weight"].shape == (2, 10, 4)
    assert_is_guarded(per_sample)


def test_compiled_model_trains_and_is_checked_in_one_graph():
    plain = small_model()
    model = guarded(copy.deepcopy(plain))
    compiled = torch.compile(model, fullgraph=True)
    plain(GOOD).sum().backward()
    compiled(GOOD).sum().backward()
    torch.testing.assert_close(model[0].weight.grad, plain[0].weight.grad)
    assert_is_guarded(compiled)


@pytest.mark.parametrize(
    "table",
    [
        nn.Embedding,
        pytest.param(nn.EmbeddingBag, marks=needs_torch(2, 4)),
        *(pytest.param(table, marks=needs_torch(2, 7)) for table in (Indexed, Selected, Normalised, Native)),
    ],
)
def test_model_that_was_compiled_and_run_before_the_guard_is_checked(table):
    compiled = torch.compile(small_model(table), backend="aot_eager", fullgraph=True, dynamic=True)
    expected = compiled(GOOD)
    assert torch.equal(guarded(compiled)(GOOD), expected)
    assert_is_guarded(compiled)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "record",
    [
        torch.jit.trace,
        pytest.param(lambda *args: torch.export.export(*args, strict=False).module(), marks=needs_torch(2, 7)),
        pytest.param(lambda *args: torch.export.export(*args, strict=True).module(), marks=needs_torch(2, 13)),
    ],
    ids=["trace", "export", "strict export"],
)
def test_recording_a_graph_for_use_elsewhere_warns_that_it_is_unchecked(record):
    model = guarded(small_model())
    with pytest.warns(UserWarning, match="graph does not check Sequential.0"):
        recorded = record(model, (GOOD,))
    assert torch.equal(recorded(GOOD), model(GOOD))


def test_graph_from_fx_keeps_a_plain_tables_guard_and_warns_of_one_that_it_takes_apart():
    assert_is_guarded(torch.fx.symbolic_trace(guarded(small_model())))
    with pytest.warns(UserWarning, match="graph from torch.fx does not check Sequential.0"):
        torch.fx.symbolic_trace(guarded(small_model(Shifted)))


def test_scripting_says_to_remove_the_guard():
    model = small_model()
    with guard_embeddings(model), pytest.raises(AttributeError, match="Remove the guard first"):
        torch.jit.script(model)
    assert torch.equal(torch.jit.script(model)(GOOD), model(GOOD))


def test_model_without_a_table_is_refused():
    with pytest.raises(ValueError, match=r"Linear has no nn\.Embedding"):
        guard_embeddings(nn.Linear(2, 2))


@pytest.mark.parametrize("version", ["1.13.1", "2.0.1"])
def test_older_pytorch_is_refused_by_name(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=f"needs PyTorch 2.1 or later, not {version}"):
        guard_embeddings(small_model())


def test_anything_but_a_model_is_refused():
    with pytest.raises(TypeError, match="or a Keras model, not OrderedDict"):
        guard_embeddings(small_model().state_dict())


def test_switch_turns_off_new_and_existing_guards(monkeypatch):
    earlier = guarded(small_model())
    monkeypatch.setenv("T2T_GUARD", "off")
    assert_is_unguarded(earlier)
    with guard_embeddings(earlier), guard_embeddings(nn.Linear(2, 2)):
        assert_is_unguarded(guarded(small_model()))


def test_pickled_model_is_guarded_in_a_new_process_that_imports_no_other_framework():
    script = (
        "import pickle, sys, torch, t2t_guard\n"
        "model = pickle.load(sys.stdin.buffer)\n"
        "t2t_guard.guard_embeddings(torch.nn.Embedding(1, 1))\n"
        "assert not {'tensorflow', 'keras', 'dgl', 'transformers'} & set(sys.modules)\n"
        "model(torch.tensor([10]))"
    )
    model = pickle.dumps(guarded(small_model()))
    result = subprocess.run([sys.executable, "-c", script], input=model, capture_output=True)
    assert b"BadIdError: t2t_guard: Sequential.0 input[0] = 10" in result.stderr


def test_pytorch_page_runs_as_shown():
    assert_page_runs_as_shown("pytorch.md")
