from tests.support import t2t_stack  # noqa: F401  isort: skip

import subprocess
import sys

import pytest

from tests.support.tf_stack import HAS_MODELS, RELEASE, tf


def test_the_public_names_can_be_imported_before_prepare_t2t_is_called():
    code = "from t2t_guard import TokenGuardMixin, prepare_t2t\n"
    code += "import sys; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_tensorflow_2_behaviour_is_off_only_where_models_can_run():
    assert tf.executing_eagerly() is not HAS_MODELS


def test_a_placeholder_is_used_only_where_the_real_package_cannot_import():
    import tensorflow_probability as tfp

    if RELEASE < (2, 0):
        assert tfp.__file__.endswith("__init__.py")
        return

    class Subclass(tfp.layers.DenseFlipout):
        pass

    for call in (Subclass, tfp.distributions.percentile):
        with pytest.raises(ImportError, match=r"tensorflow_probability\.\S+ is only a placeholder here, because"):
            call(1)
    assert hasattr(sys.modules["tensorflow_addons"], "__file__") is HAS_MODELS
