"""Checks the targets of a CTC loss. PyTorch reads past its buffer on a bad class, and gives inf for too few frames."""

from typing import Any

import torch

from t2t_guard.errors import BadIdError
from t2t_guard.guards.torch import id_check
from t2t_guard.rules import PREFIX, describe_range, describe_value, guards_enabled


@id_check.in_any_mode("checked_ctc", "Tensor frames, Tensor lengths, SymInt classes, bool zero_infinity")
def checked_targets(targets: Any, name: str, frames: Any, lengths: Any, classes: int, zero_infinity: bool) -> None:
    if not guards_enabled() or not id_check.has_values(targets):
        return
    targets, frames, lengths = (tensor.detach().cpu().long() for tensor in (targets, frames, lengths))
    frames, lengths = frames.flatten(), lengths.flatten()
    if targets.dim() == 1 and len(lengths) == 1:
        targets = targets[None]
    is_padded = targets.dim() == 2 and len(targets) == len(lengths) and bool((lengths <= targets.shape[1]).all())
    is_joined = targets.dim() == 1 and len(targets) == lengths.sum()
    if not (is_padded or is_joined) or len(frames) != len(lengths) or (lengths < 0).any():
        return  # PyTorch's own error about shapes is the right one.
    labels = targets[torch.arange(targets.shape[1]) < lengths[:, None]] if is_padded else targets
    samples = torch.repeat_interleave(lengths)  # The sample of each label.

    for at in ((labels < 0) | (labels >= classes)).nonzero().flatten()[:1].tolist():
        sample, value = int(samples[at]), int(labels[at])
        place = at - int(lengths[:sample].sum())
        found = describe_value(f"{name} targets", (sample, place) if is_padded else (at,), value)
        advice = (
            "Check that target_lengths leaves the padding out, and that the alphabet has every character."
            if value < 0
            else "The last layer needs an output for each character, and one more for the blank."
        )
        valid_range = describe_range(classes, source=f"the model predicts {classes} classes")
        raise BadIdError(f"{PREFIX}{found} {valid_range}. It is in sample {sample}.\n{advice}")

    if zero_infinity:  # The user has asked that such samples be passed over.
        return
    is_repeat = (labels[1:] == labels[:-1]) & (samples[1:] == samples[:-1])
    needed = lengths + torch.bincount(samples[1:][is_repeat], minlength=len(lengths))
    for sample in (needed > frames).nonzero().flatten()[:1].tolist():
        raise BadIdError(
            f"{PREFIX}{name} sample {sample} has {int(lengths[sample])} labels for {int(frames[sample])} frames, "
            f"so its loss is infinite. It needs {int(needed[sample])}: one a label, and one between equal labels.\n"
            "Check that input_lengths counts the model's outputs. If it does, downsample less, or leave out "
            "such samples, as zero_infinity=True does."
        )
