import json
import math
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.hil import launch
from mbdcore.cosim.hil.udp import UdpLink
from support import EXAMPLES, MBD, ROOT, read_csv, write
from support.peers import (
    HELLO,
    LAST,
    ManualClock,
    Packet,
    Rig,
    decode,
    free_port,
    loopback_socket,
    speed_controller,
    write_bench,
)

LOCKSTEP = 'mode = "lockstep"\ntimeout = 600\nconnect_timeout = 600'


def assert_equal_columns(result, expected):
    for name in expected.columns:
        assert np.array_equal(result[name], expected[name]), name


def test_in_lockstep_the_example_gives_the_result_of_the_in_process_controller():
    values = {"peer": free_port(), "mode": "lockstep", "timeout": 600, "connect_timeout": 600}
    bench = mbdcore.run(
        EXAMPLES / "bench_udp.toml", {f"controller.{key}": v for key, v in values.items()}
    )
    assert_equal_columns(bench, mbdcore.run(EXAMPLES / "transport_accident.toml"))
    assert bench.final["controller.received"] == 5800


@pytest.fixture
def clock(monkeypatch):
    return ManualClock(monkeypatch)


class Mbd1Rig(Rig):
    def offer(self, sequence, echo, *values, sender=None):
        return self.deliver(Packet(sequence, echo, 0, 0, 0, values).encode(), sender)

    def heard(self):
        return decode(self.peer.recv(2048))


@pytest.fixture
def rig(clock):
    send = {"u": {"safe": 0, "max": 10}}
    receive = {"x": {"safe": 0, "max": 99.9}, "on": {"safe": False}}
    with Mbd1Rig(clock, send=send, receive=receive, max_age=5e-3) as rig:
        rig.step(0)
        yield rig


def test_the_packet_has_the_documented_layout(rig):
    rig.offer(77, 1, 0, 0)
    rig.step(1.5)
    assert [rig.heard() for _ in range(3)][-1] == (3, 77, 0, 2e-3, 1e-3, (1.5,))


def test_late_lost_reordered_and_malformed_packets_are_counted_and_dropped(rig):
    offer = rig.offer
    assert offer(2**32 - 1, 0, 1, 0) == (1, {"received": 1})
    assert offer(0, 1, 2, 1) == (2, {"received": 1})  # the count wraps
    assert offer(4, 2, 3, 1) == (3, {"received": 1, "lost": 3})
    for number in (1, 2, 3, 4):  # the missing ones, in a row, are no new start
        assert offer(number, 3, 4, 1) == (None, {"reordered": 1})
    for values in ([5], [5, 1, 1], [math.nan, 1], [-math.inf, 1], [100, 1], [5, 0.5]):
        assert offer(5, 6, *values) == (None, {"malformed": 1})
    assert offer(11, 2, 6, 1) == (None, {"late": 1})  # and the malformed ones were not lost
    with loopback_socket() as stranger:
        assert offer(12, 15, 7, 1, sender=stranger) == (None, {"foreign": 1})
    assert offer(12, 16, float(np.float32(99.9)), 1) == (99.9, {"received": 1})


@pytest.mark.parametrize("echoes", [True, False])
def test_a_peer_that_starts_again_is_taken_up_at_its_second_packet(rig, echoes):
    numbers = [500, 501, 502, 1, 2, 3]
    taken = [rig.offer(n, echoes * (step + 1), step, 0) for step, n in enumerate(numbers)]
    assert [x for x, _ in taken] == [0, 1, 2, None, 4, 5]
    assert not any("lost" in counts for _, counts in taken)


def test_a_recording_of_old_answers_is_no_new_start(rig):
    taken = [rig.offer(n, n, n, 0)[0] for n in (1, 2, 3, 1, 2, 3, 4)]
    assert taken == [1, 2, 3, None, None, None, 4]


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (lambda k: (k, k, math.nan, 0), r"10\d malformed \(x must be at most 99.9, not nan"),
        (lambda k: (k, k, 1), "malformed .1 values, where 2 are expected"),
        (lambda k: (k, 1, 1, 0), r"10\d late .*max_age is 0.005 s"),
        (lambda k: (7, 0, 1, 0), r"10\d reordered"),
    ],
)
def test_the_watchdog_says_what_came_in_place_of_good_packets(rig, packet, cause):
    for k in range(1, 108):
        rig.offer(*packet(k))
    assert re.search(
        f"no good packet came from its peer for 0.1 s, only .*{cause}", rig.link.silence()
    )


def test_a_stall_of_the_plant_is_no_silence_of_the_peer(rig):
    rig.clock.sleep(5)
    rig.step()
    assert not rig.link.silence()
    for _ in range(90):
        rig.step()
    assert rig.link.silence() == "its peer was silent for 0.1 s"


def test_a_value_beyond_its_range_is_sent_as_the_end_of_it_and_said(rig, caplog):
    rig.step(12)
    rig.link.close([0])
    assert [rig.heard().values for _ in range(3)] == [(0,), (10,), (0,)]
    assert "u must be at most 10, not 12" in caplog.text


def test_the_last_packets_wait_for_room_in_the_send_buffer(rig):
    rig.refuse_sends(seconds=0.05)
    assert rig.step()[1] == {"unsent": 1}
    rig.link.close([-7])
    assert [rig.heard().flags for _ in range(4)] == [0, LAST, LAST, LAST]


def test_packets_that_cannot_be_sent_trip_the_watchdog_and_fail_the_end(rig):
    rig.refuse_sends(seconds=math.inf)
    for _ in range(102):
        rig.step()
    assert "could not be sent for 0.1 s (Bad file" in rig.link.silence()
    with pytest.raises(MbdError, match="safe values did not go out.*Bad file"):
        rig.link.close([0])


def test_a_run_whose_safe_values_do_not_go_out_has_failed(monkeypatch, clock):
    monkeypatch.setattr(UdpLink, "_last_sends", lambda link, values: [lambda: False])
    with speed_controller() as (port, _), pytest.raises(MbdError, match="ecu.*safe values"):
        mbdcore.run(write_bench(port, LOCKSTEP), stop=0.01, summary="s.json")
    assert json.loads(Path("s.json").read_text())["outcome"] == "failed"


def test_in_lockstep_a_peer_that_starts_again_changes_nothing():
    def answer_from_1_again(peer, plant, packet):
        if packet.sequence <= 100:
            return True
        numbers = {"sequence": packet.sequence - 100, "echo": packet.sequence}
        peer.sendto(packet._replace(**numbers, values=[60 - packet.values[0]]).encode(), plant)

    with speed_controller() as (port, _):
        clean = mbdcore.run(write_bench(port, LOCKSTEP), record=["rod.*"])
    with speed_controller(answer_from_1_again) as (port, _):
        assert_equal_columns(mbdcore.run(write_bench(port, LOCKSTEP)), clean)


def test_seeded_garbage_does_no_harm():
    rng = np.random.default_rng(11)

    def add_garbage(peer, plant, packet):
        poison = packet._replace(echo=packet.sequence, values=[99.0]).encode()
        flipped = bytearray(poison)
        flipped[rng.integers(len(poison))] ^= 1 << rng.integers(8)
        for data in (rng.bytes(rng.integers(3000)), flipped, poison[: rng.integers(len(poison))]):
            peer.sendto(data, plant)
        return True

    with speed_controller() as (port, _):
        clean = mbdcore.run(write_bench(port, LOCKSTEP), record=["rod.*"])
    with speed_controller(add_garbage) as (port, _):
        noisy = mbdcore.run(write_bench(port, LOCKSTEP))
    assert clean.final["rod.w_r"] > 1
    assert_equal_columns(noisy, clean)
    assert noisy.final["ecu.malformed"] >= 600


def test_lockstep_repeats_a_packet_that_got_no_answer():
    dropped = []

    def drop_once(peer, plant, packet):
        dropped.append(packet.sequence)
        return dropped.count(50) != 1

    with speed_controller(drop_once) as (port, packets):
        result = mbdcore.run(write_bench(port, LOCKSTEP))
    assert (result.final["ecu.received"], result.final["ecu.silent"]) == (200, False)
    assert packets[0].flags == HELLO
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,))
    assert packets[-2].values[0] == pytest.approx(result["rod.w_r"][-2] * 30 / math.pi, rel=0.02)


def silent_during(steps, clock):
    """For `speed_controller`. Time passes only while it does not answer."""
    passed = set()

    def answers(peer, plant, packet):
        if packet.sequence in steps and packet.sequence not in passed:
            passed.add(packet.sequence)
            clock.sleep(2)
        return packet.sequence not in steps

    return answers


@pytest.mark.parametrize("stop", [0.2, 0.051])
def test_silence_gives_the_plant_the_safe_values_and_ends_the_run(clock, stop):
    with speed_controller(silent_during(range(51, 999), clock)) as (port, packets):
        bench = write_bench(port, 'mode = "lockstep"\ntimeout = 1\nconnect_timeout = 600')
        with pytest.raises(MbdError, match="ecu failed.*watchdog.*silent for 1 s"):
            mbdcore.run(bench, stop=stop, output="rows.csv", capture="capture.csv")
    rows = read_csv("rows.csv")
    assert (rows["time"][-1], rows["ecu.torque"][-1], rows["ecu.silent"][-1]) == (0.051, 3, 1)
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,))
    with pytest.raises(MbdError, match="watchdog"):
        mbdcore.run(bench, stop=stop, replay="capture.csv", output="again.csv")
    assert Path("again.csv").read_bytes() == Path("rows.csv").read_bytes()


def test_a_run_may_go_on_through_a_silence_and_replays_to_equal_bits(clock):
    gaps = [101, 102, 103, 1000]
    with speed_controller(silent_during(gaps, clock)) as (port, _):
        bench = write_bench(port, LOCKSTEP.replace("600", "1", 1) + '\non_silence = "continue"')
        result = mbdcore.run(bench, stop=1, capture="capture.csv")
    silent = result["ecu.silent"]
    assert np.flatnonzero(silent).tolist() == gaps
    assert (result["ecu.torque"][silent] == 3).all()
    assert_equal_columns(mbdcore.run(bench, stop=1, replay="capture.csv"), result)
    assert mbdcore.run(bench, stop=5, replay="capture.csv")["time"][-1] == 1
    with pytest.raises(MbdError, match="same settings"):
        mbdcore.run(bench, stop=1, step=2e-3, replay="capture.csv")
    header, *rows = Path("capture.csv").read_text().splitlines()
    rows = [row.replace(",", ";").replace(".", ",") for row in rows]
    saved = write("saved.csv", "\n".join([header.upper().replace(",", ";"), *rows]))
    assert_equal_columns(mbdcore.run(bench, stop=1, replay=saved), result)
    with pytest.raises(MbdError, match="empty.csv has no rows"):
        mbdcore.run(bench, replay=write("empty.csv", header))


def test_a_capture_of_version_1_replays():
    result = mbdcore.run(write_bench(1), replay=ROOT / "tests/data/v1/bench_capture.csv")
    assert (result["time"][-1], result.final["ecu.torque"]) == (0.02, 53.50422969973806)
    assert result.final["rod.w_r"] == pytest.approx(0.7137390078674877, rel=1e-6)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_capture_on_a_full_disk_is_named_and_the_safe_values_go_out():
    with speed_controller() as (port, packets), pytest.raises(MbdError, match="full.*No space"):
        mbdcore.run(write_bench(port, LOCKSTEP), capture="/dev/full")
    assert packets[-1].flags == LAST


def test_the_safe_values_are_sent_when_the_plant_fails():
    with speed_controller() as (port, packets):
        bench = write_bench(port, LOCKSTEP)
        change = "[[changes]]\ntime = 0.05\nset.rod.coulomb_torque = 99"
        with pytest.raises(MbdError, match="coulomb_torque"):
            mbdcore.run(write("failing.toml", f'base = "{bench}"\n{change}'))
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,))


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("victim", ["controller", "plant", "both"])
def test_killing_either_end_keeps_the_results_and_exits_non_zero(victim):
    under_way = threading.Event()

    def answers(peer, plant, packet):
        if packet.sequence > 200:
            under_way.set()
        return victim == "plant" or not under_way.is_set()

    # Whenever the short timeout runs out, the same must hold.
    settings = LOCKSTEP.replace("600", "0.5", 1) if victim == "controller" else LOCKSTEP
    with speed_controller(answers) as (port, packets):
        line = f"run {write_bench(port, settings)} --stop 1e5 -o rows.csv --summary s.json"
        with subprocess.Popen([*MBD, *line.split()], stderr=subprocess.PIPE, text=True) as plant:
            while victim != "controller" and plant.poll() is None:
                if under_way.wait(0.1):
                    plant.send_signal(signal.SIGTERM)
                    break
            errors = plant.communicate()[1]
    results = read_csv("rows.csv")
    assert plant.returncode != 0 and "Traceback" not in errors, errors
    assert json.loads(Path("s.json").read_text())["end_time"] == results["time"][-1]
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,)), errors
    if victim == "controller":
        assert "watchdog" in errors
        assert results["ecu.torque"][-1] == 3
    else:
        assert results["time"][-1] >= 0.2


def test_a_launched_peer_that_crashes_is_named_at_once():
    write("peer.py", "raise SystemExit(3)")
    with pytest.raises(MbdError, match="did not answer: peer.py ended with status 3"):
        mbdcore.run(write_bench(free_port(), f'{LOCKSTEP}\nlaunch = "peer.py"'))


def test_no_output_replaces_the_peers_script():
    write("peer.py", "pass")
    with pytest.raises(MbdError, match="is an input"):
        mbdcore.run(
            write_bench(free_port(), 'mode = "lockstep"\nlaunch = "peer.py"'), capture="peer.py"
        )


def test_on_windows_a_launched_peer_is_kept_from_ctrl_c(monkeypatch):
    started = Mock()
    monkeypatch.setattr(launch, "sys", SimpleNamespace(platform="win32", executable="python"))
    monkeypatch.setattr(launch.subprocess, "Popen", started)
    with launch.peer_process(Path("peer.py"), []):
        assert started.call_args.kwargs["creationflags"] == 0x200  # CREATE_NEW_PROCESS_GROUP


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "only with --realtime"),
        ('mode = "lockstep"\nconnect_timeout = 0.1', "did not answer within 0.1 s"),
        ("timout = 1", "Did you mean 'timeout'"),
        ("receive.lost = { safe = 0 }", "one of the link's own outputs"),
        ("receive.x = { safe = 5, max = 1 }", "safe value of x must be at most 1"),
        ("receive.x = { min = 1 }", "'safe' is missing"),
        ('receive.x = { safe = "hold" }', "needs a start value"),
        ('launch = "none.py"', "none.py does not exist"),
    ],
)
def test_a_bad_link_is_refused_by_name(settings, message):
    with loopback_socket() as mute, pytest.raises(MbdError, match=message):
        mbdcore.run(write_bench(mute.getsockname()[1], settings), output="rows.csv")
    assert not Path("rows.csv").exists()
