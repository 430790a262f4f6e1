import logging
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# Compiled kernels are kept between runs, but not in the user's own cache.
os.environ.setdefault("MBD_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "mbd"))
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    """Afterwards, fails the test if a toy FMU has noted a call that the standards forbid."""
    monkeypatch.chdir(tmp_path)
    yield
    assert not [file.read_text() for file in tmp_path.rglob("toy-violations.txt")]


@pytest.fixture(autouse=True)
def with_default_log_levels():
    """A command sets them for good, and the next test would then see its worker's history."""
    yield
    for name in ("mbdcore", "mbdcore.fmu", "mbdcore.tools.linearize"):
        logging.getLogger(name).setLevel(logging.NOTSET)


def pytest_collection_modifyitems(items):
    """One worker compiles the shipped models, while the other takes tests that need none."""
    first = ("fmi/test_standard", "io/", "host/", "numerics/", "kernel/", "mechanics/", "model/")
    first += ("cosim/backends/", "cosim/", "results/")

    def rank(item):
        name = item.path.relative_to(Path(__file__).parent).as_posix()
        return next((i for i, start in enumerate(first) if name.startswith(start)), len(first))

    items.sort(key=rank)
