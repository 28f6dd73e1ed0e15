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


def test_switch_turns_the_guard_off(monkeypatch):
    earlier = guard_loss(functional.nll_loss)
    monkeypatch.setenv("T2T_GUARD", "off")
    assert guard_loss(functional.nll_loss) is functional.nll_loss
    with pytest.raises(IndexError, match="Target 3 is out of bounds"):
        earlier(LOGITS, labels(0, 1, 2, 3))
