"""Example problems. Pass this folder as --t2t_usr_dir."""

from t2t_guard import prepare_t2t

prepare_t2t()

from . import builtin, examples  # noqa: E402, F401 (importing registers them, and needs the call above)
