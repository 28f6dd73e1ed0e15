"""All that works around tensor2tensor's age, each patch with its reason. Importing this patches nothing."""

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any, NoReturn

from t2t_guard.rules import PREFIX

# tensor2tensor imports these at the top of modules that every problem needs, yet only a few models
# call them. The releases that it pins do not import on TensorFlow 2.
_SELDOM_CALLED = ("tensorflow_probability", "tensorflow_addons", "tensorflow_gan")


@functools.lru_cache(maxsize=None)
def prepare_t2t() -> None:
    """Makes tensor2tensor importable on TensorFlow 2. Call it before importing tensor2tensor.

    On TensorFlow 1.15 it does nothing. Up to TensorFlow 2.15 models run afterwards, for which it turns
    TensorFlow 2 behaviour off in the whole process. On later releases, which have no Estimator, data
    generation and input pipelines run, and TensorFlow stays as it is. Further calls do nothing.

    Raises:
        ImportError: TensorFlow is not installed.
    """
    import tensorflow
    import tensorflow.compat.v1 as tf

    if tf.__version__.startswith("1."):
        return
    _restore_names_for_tf_slim(tf)
    if _has_estimator():
        # Without this training exits 0, but half of the checkpoint's variables are misnamed.
        tf.disable_v2_behavior()
        tf.get_logger().warning("%sturned TensorFlow 2 behaviour off, as tensor2tensor's models need.", PREFIX)
        # A few modules and the stock scripts import plain `tensorflow` and expect TensorFlow 1's names.
        for name in ("logging", "app"):
            if not hasattr(tensorflow, name):
                setattr(tensorflow, name, getattr(tf, name))
    else:
        # Problems name their splits after the Estimator's modes.
        estimator = _Placeholder("tf.estimator", "TensorFlow removed it after 2.15")
        vars(estimator)["ModeKeys"] = types.SimpleNamespace(TRAIN="train", EVAL="eval", PREDICT="infer")
        tf.estimator = estimator
    for package in _SELDOM_CALLED:
        _import_or_stand_in(package)


def models_can_run() -> bool:
    import tensorflow.compat.v1 as tf

    return tf.__version__.startswith("1.") or _has_estimator()


def _has_estimator() -> bool:
    import tensorflow.compat.v1 as tf

    # An upgrade leaves the old tensorflow_estimator package behind, so its presence proves nothing.
    release = tuple(int(part) for part in tf.__version__.split(".")[:2])
    return release <= (2, 15) and importlib.util.find_spec("tensorflow_estimator") is not None


def _restore_names_for_tf_slim(tf: Any) -> None:
    """tf_slim, which parses every record, reads these from private modules that they have left."""
    from tensorflow.python.framework import ops
    from tensorflow.python.ops import control_flow_ops

    for module, names in ((ops, ("Tensor", "IndexedSlices")), (control_flow_ops, ("case", "cond"))):
        for name in names:
            if not hasattr(module, name):
                setattr(module, name, getattr(tf, name))


def _import_or_stand_in(package: str) -> None:
    try:
        importlib.import_module(package)
    except Exception as error:  # A package built for another TensorFlow fails in many ways.
        for half_imported in [name for name in sys.modules if name.startswith(f"{package}.")]:
            del sys.modules[half_imported]
        cause = str(error).strip().partition("\n")[0]
        sys.modules[package] = _Placeholder(package, f"importing {package} failed: {cause}")


class _Placeholder(types.ModuleType):
    """Stands in for a missing module. Its attributes can be named and subclassed, but not called."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name)
        self.__spec__ = importlib.machinery.ModuleSpec(name, None)
        self._reason = reason

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(f"{self.__name__} is t2t_guard's placeholder, and has no {attribute}")
        child = _Placeholder(f"{self.__name__}.{attribute}", self._reason)
        if attribute[0].isupper():
            return type(attribute, (), {"__new__": lambda *_, **__: child()})
        return child

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ImportError(f"{PREFIX}{self.__name__} is only a placeholder here, because {self._reason}.")
