import os

import pytest

from tests.auditor.output.page.browser import chromium, find_chromium


@pytest.fixture(scope="package")
def tab():
    if not find_chromium():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH")
    with chromium() as opened:
        yield opened
