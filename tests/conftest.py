import os
from pathlib import Path

import pytest
from hypothesis import settings

# Compiled kernels are kept between runs, but not in the user's own cache.
os.environ.setdefault("MBD_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "mbd"))
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
