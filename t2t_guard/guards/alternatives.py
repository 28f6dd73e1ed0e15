"""Where `guard_embeddings` cannot serve, the line that does. Tests run each line as it stands here."""

_INTRO = "Check the batches instead, where {key} is {what}:\n"
_BY_POSITION = _INTRO.format(key="0", what="the position of the ids in a batch")

FOR_FLAX = (
    _INTRO.format(key='"input_ids"', what="the name of the ids in a batch")
    + 'batches = t2t_guard.guard_batches(batches, {"input_ids": vocab_size})'
)
FOR_XLA = _BY_POSITION + "dataset = dataset.map(t2t_guard.token_guard({0: vocab_size}))"
FOR_OTHER_KERAS_BACKENDS = (
    _BY_POSITION + "model.fit(batch for batch in t2t_guard.guard_batches(batches, {0: vocab_size}))"
)
