"""What the fork server of t2t_commands imports. It must start no session, since threads do not fork."""

import importlib

from t2t_guard import prepare_t2t

prepare_t2t()
importlib.import_module("tensor2tensor.bin.t2t_trainer")
