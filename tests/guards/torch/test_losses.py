import copy
import functools
import pickle

import pytest

from t2t_guard import BadIdError, guard_loss
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("error:t2t_guard")

LOGITS = torch.arange(12.0).reshape(4, 3).sin()


class Focal(nn.CrossEntropyLoss):
    def forward(self, logits, target):
        losses = functional.cross_entropy(logits, target, reduction="none")
        return ((1 - (-losses).exp()) * losses).mean()


def doubled(logits, target):
    return 2 * nn.NLLLoss()(logits, target)


every_loss = pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(weight=torch.tensor([1.0, 2, 3]), label_smoothing=0.1),
        nn.NLLLoss(),
        Focal(),
        functional.cross_entropy,
        functional.nll_loss,
        functools.partial(functional.cross_entropy, reduction="sum"),
        doubled,
    ],
    ids=["CrossEntropyLoss", "NLLLoss", "subclass", "cross_entropy", "nll_loss", "partial", "own function"],
)


def labels(*values):
    return torch.tensor(values)


@every_loss
def test_good_labels_give_the_same_loss_and_gradient_and_a_bad_one_is_named(loss):
    guarded = guard_loss(copy.deepcopy(loss))
    logits = LOGITS.clone().requires_grad_()
    plain, checked = (each(logits, labels(0, 2, -100, 1)) for each in (loss, guarded))
    assert torch.equal(plain, checked)
    assert torch.equal(*(torch.autograd.grad(value, logits)[0] for value in (plain, checked)))
    expected = r"target\[1\] = 3 is not in \[0, 3\) and is not the allowed -100 \(the model predicts 3 classes\)"
    for each in (guarded, pickle.loads(pickle.dumps(guarded)), guard_loss(guarded)):
        with pytest.raises(BadIdError, match=expected):
            each(LOGITS, labels(0, 3, -100, 1))


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), functional.cross_entropy, doubled])
def test_compiled_loss_is_checked(loss):
    guarded = guard_loss(copy.deepcopy(loss))
    is_one_graph = loss is not doubled or torch.__version__ >= "2.7"
    compiled = torch.compile(lambda *args: guarded(*args) + 1, backend="aot_eager", fullgraph=is_one_graph)
    torch.testing.assert_close(compiled(LOGITS, labels(0, 2, -100, 1)), loss(LOGITS, labels(0, 2, -100, 1)) + 1)
    with pytest.raises(BadIdError, match=r"target\[1\] = 3 "):
        compiled(LOGITS, labels(0, 3, -100, 1))


@pytest.mark.parametrize("ignored", [-1, 0, 255])
@pytest.mark.parametrize(
    "ignoring",
    [
        lambda value: guard_loss(nn.CrossEntropyLoss(ignore_index=value)),
        lambda value: functools.partial(guard_loss(functional.nll_loss), ignore_index=value),
        lambda value: guard_loss(functools.partial(functional.cross_entropy, ignore_index=value)),
        lambda value: lambda *args: guard_loss(functional.cross_entropy)(*args, None, None, value),
    ],
    ids=["module", "keyword", "partial", "positional"],
)
def test_only_the_losss_own_ignore_index_passes(ignoring, ignored):
    loss = ignoring(ignored)
    assert loss(LOGITS, labels(1, ignored, 2, 1)).isfinite()
    with pytest.raises(BadIdError, match=rf"= -100 .*\nThe loss ignores only {ignored}:"):
        loss(LOGITS, labels(1, ignored, -100, 1))


def test_classes_are_the_second_dimension_or_the_only_one():
    loss = guard_loss(nn.CrossEntropyLoss())
    with pytest.raises(BadIdError, match=r"target\[0,1\] = 3 is not in \[0, 3\)"):
        loss(input=LOGITS.t()[None], target=labels(0, 3, 0, 0)[None])
    with pytest.raises(BadIdError, match=r"target = 3 is not in \[0, 3\)"):
        loss(LOGITS[0], torch.tensor(3))


def test_labels_that_are_not_plain_int64_take_the_path_of_a_device_to_the_same_verdict():
    loss = guard_loss(nn.NLLLoss(ignore_index=255))
    assert loss(LOGITS, labels(0, 255, 2, 1).byte()).isfinite()
    with pytest.raises(BadIdError, match=r"target\[2\] = 3 "):
        loss(LOGITS, labels(0, 255, 3, 1).byte())


def test_soft_labels_and_an_empty_batch_pass():
    loss = guard_loss(nn.CrossEntropyLoss(reduction="sum"))
    assert loss(LOGITS, LOGITS.softmax(1)).isfinite()
    assert loss(LOGITS[:0], labels(0)[:0]) == 0


def test_classes_in_the_wrong_dimension_get_pytorchs_own_error():
    with pytest.raises(RuntimeError, match="Expected target size"):
        guard_loss(nn.CrossEntropyLoss())(torch.zeros(1, 2, 9), labels(5, 8)[None])


def test_labels_from_one_are_diagnosed():
    with pytest.raises(BadIdError, match=r"\nThe data reaches 3 and is never 0, with 3 classes\. .*subtract 1"):
        guard_loss(nn.NLLLoss())(LOGITS, labels(1, 2, 3, -100))


def test_batch_with_no_label_left_warns_once():
    loss = guard_loss(nn.CrossEntropyLoss())
    with pytest.warns(UserWarning, match="only the ignored -100 .* nothing to learn"):
        assert loss(LOGITS, torch.full((4,), -100)).isnan()
    assert loss(LOGITS, torch.full((4,), -100)).isnan()


def test_own_loss_that_calls_neither_function_is_named_as_unchecked():
    def by_hand(logits, target):
        return -logits.gather(1, target[:, None]).mean()

    with pytest.warns(UserWarning, match="by_hand is not checked"):
        guard_loss(by_hand)(LOGITS, labels(0, 1, 2, 0))


@pytest.mark.parametrize("loss", [nn.MSELoss(), functional.binary_cross_entropy, nn.CrossEntropyLoss, "nll"])
def test_what_takes_no_class_indices_is_refused(loss):
    with pytest.raises(TypeError, match="takes a loss over class indices"):
        guard_loss(loss)


@pytest.mark.skipif(not hasattr(nn, "LinearCrossEntropyLoss"), reason="this PyTorch has no fused loss")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("ignored", [None, 7])
@pytest.mark.parametrize("form", ["module", "chunked module", "function"])
def test_fused_linear_cross_entropy_is_checked_against_its_weight(form, ignored, compiled):
    options = nn.LinearCrossEntropyOptions() if form == "chunked module" else None
    module = nn.LinearCrossEntropyLoss(3, 5, ignore_index=ignored, options=options)
    good = labels(0, 4, ignored or -100, 1)
    expected, function = module(LOGITS, good), guard_loss(functional.linear_cross_entropy)
    if form == "function":
        loss = lambda inputs, target: function(inputs, module.linear.weight, target, ignore_index=ignored)  # noqa: E731
    else:
        loss = guard_loss(module)
    loss = torch.compile(loss, backend="aot_eager") if compiled else loss
    torch.testing.assert_close(loss(LOGITS, good), expected)
    with pytest.raises(BadIdError, match=r"target\[1\] = 5 is not in \[0, 5\)"):
        loss(LOGITS, labels(0, 5, 0, 1))


FRAMES = torch.arange(60.0).reshape(6, 2, 5).sin().log_softmax(2)
every_ctc = pytest.mark.parametrize("loss", [nn.CTCLoss(), functional.ctc_loss], ids=["module", "function"])


@every_ctc
@pytest.mark.parametrize(
    "good, bad, where",
    [
        (labels([1, 4, -100], [2, 2, 3]), labels([1, 4, -100], [2, 5, 3]), r"\[1,1\] = 5"),
        (labels(1, 4, 2, 2, 3), labels(1, 4, 2, -1, 3), r"\[3\] = -1"),
    ],
    ids=["padded", "joined"],
)
def test_ctc_target_outside_the_classes_is_named_with_its_sample(loss, good, bad, where):
    guarded = guard_loss(copy.deepcopy(loss))
    for each in (guarded, torch.compile(lambda *args: guarded(*args), backend="aot_eager")):
        for lengths in (((6, 4), (2, 3)), (labels(6, 4), labels(2, 3))):
            assert torch.equal(each(FRAMES, good, *lengths), loss(FRAMES, good, *lengths))
            with pytest.raises(BadIdError, match=rf"targets{where} is not in \[0, 5\) .* It is in sample 1\."):
                each(FRAMES, bad, *lengths)


@every_ctc
def test_ctc_stops_exactly_the_samples_whose_loss_is_infinite(loss):
    guarded, random = guard_loss(copy.deepcopy(loss)), torch.Generator().manual_seed(0)
    with pytest.raises(BadIdError, match="sample 1 has 12 labels for 6 frames"):
        guarded(FRAMES, labels(*[1, 2] * 7), (6, 6), (2, 12))
    for _ in range(200):
        targets, lengths = torch.randint(1, 3, (2, 5), generator=random), torch.randint(6, (2,), generator=random)
        arguments = (FRAMES, targets, torch.randint(1, 7, (2,), generator=random), lengths)
        if loss(*arguments).isfinite():
            guarded(*arguments)
        else:
            with pytest.raises(BadIdError, match="loss is infinite"):
                guarded(*arguments)


def test_ctc_takes_one_sample_alone_and_lets_zero_infinity_pass_over_long_ones():
    loss = guard_loss(nn.CTCLoss(zero_infinity=True))
    assert loss(FRAMES[:, 0], labels(*[1, 2] * 6), torch.tensor(6), torch.tensor(12)) == 0
    with pytest.raises(BadIdError, match="= 5 is not in"):
        loss(FRAMES[:, 0], labels(1, 5), torch.tensor(6), torch.tensor(2))


def test_switch_turns_the_guard_off(monkeypatch):
    earlier = guard_loss(functional.nll_loss)
    monkeypatch.setenv("T2T_GUARD", "off")
    assert guard_loss(functional.nll_loss) is functional.nll_loss
    with pytest.raises(IndexError, match="Target 3 is out of bounds"):
        earlier(LOGITS, labels(0, 1, 2, 3))
