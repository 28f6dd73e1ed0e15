"""What the fork server of t2t_commands imports. It must start no session, since threads do not fork."""

import importlib

from t2t_guard import prepare_t2t

prepare_t2t()
importlib.import_module("tensor2tensor.bin.t2t_trainer")

# AutoGraph spends 50 seconds of every run rewriting model code that was written for graphs already.
model = importlib.import_module("tensor2tensor.utils.t2t_model").T2TModel
model.call = importlib.import_module("tensorflow").autograph.experimental.do_not_convert()(model.call)
