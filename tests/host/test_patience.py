from types import SimpleNamespace

import pytest

from mbdcore.host import patience


@pytest.mark.parametrize(("set_at", "is_set"), [(60.5, True), (61.5, False)])
def test_a_pause_of_a_minute_does_not_use_up_a_wait_of_a_second(set_at, is_set, monkeypatch):
    now = 0.0

    def wait(seconds):
        nonlocal now
        now += seconds if now else 60
        return now >= set_at

    monkeypatch.setattr(patience, "time", SimpleNamespace(monotonic=lambda: now))
    event = SimpleNamespace(wait=wait, is_set=lambda: now >= set_at)
    assert patience.wait_awake(event, 1.0) == is_set
