import sys

import pytest


@pytest.fixture(autouse=True)
def forget_compiled_code_and_warnings():
    """Past a few compilations of one function, Dynamo runs it eagerly, and a test would show nothing."""
    yield
    if "torch._dynamo" in sys.modules:
        sys.modules["torch._dynamo"].reset()
    if "t2t_guard.guards.torch.id_check" in sys.modules:
        sys.modules["t2t_guard.guards.torch.id_check"]._warned_of_no_labels.clear()
    if "t2t_guard.guards.torch.direct_calls" in sys.modules:
        sys.modules["t2t_guard.guards.torch.direct_calls"]._checked_models.clear()
