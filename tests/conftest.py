import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real labelled imagery; tests that need it are skipped without it."""
    folder = Path(os.environ.get("SKYSIFT_DATA", ""))
    if not (folder / "dota-tiles").is_dir():
        pytest.skip("set SKYSIFT_DATA to the folder of real imagery")
    return folder
