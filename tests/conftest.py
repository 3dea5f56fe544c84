import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """Runs note themselves in the user's home, where those of the tests do not belong."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
