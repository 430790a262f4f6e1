import runpy

from mbdcore.kernel.jit import cache_compilation, kernel
from support import write


def test_two_processes_that_save_at_once_do_not_swap_their_code(tmp_path, monkeypatch):
    def started():
        """The kernel as a new process has it."""
        twice = kernel(runpy.run_path("twice.py", run_name=__name__)["twice"])
        cache_compilation([twice], "test")
        return twice

    monkeypatch.setenv("MBD_CACHE_DIR", str(tmp_path))
    write("twice.py", "def twice(x): return x + x")
    assert started()(0.25) == 0.5
    (index,) = tmp_path.rglob("*.nbi")
    first = index.read_bytes()
    index.unlink()  # the second had looked before the first saved
    assert started()(3) == 6
    index.write_bytes(first)  # and the first's index came last
    twice = started()
    assert (twice(0.25), twice.stats.cache_hits.total()) == (0.5, 1)
