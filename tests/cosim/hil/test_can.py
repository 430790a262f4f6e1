"""On python-can's virtual bus. Frames are packed here with `struct`, not from the DBC."""

import ctypes
import math
import struct
from contextlib import ExitStack
from pathlib import Path

import can
import numpy as np
import pytest

import mbdcore
from mbdcore import MbdError, Realtime
from mbdcore.cosim.hil.can_bus import CanLink, CanSection
from mbdcore.cosim.support import address_of
from support import EXAMPLES, write
from support.peers import ManualClock

DBC = """VERSION ""
BS_:
BU_: Plant ECU
BO_ 256 Sensors: 8 Plant
 SG_ speed : 0|16@1- (0.25,0) [-8000|8000] "1/min" ECU
 SG_ alive : 16|4@1+ (1,0) [0|14] "" ECU
 SG_ supply : 24|8@1+ (0.1,6) [6|31.5] "V" ECU
 SG_ oil : 32|8@1+ (1,-40) [-40|210] "°C" ECU
 SG_ trim : 40|8@1- (1,0) [0|0] "" ECU
 SG_ pedal : 48|8@1+ (0.392157,0) [0|100] "%" ECU
BO_ 512 Command: 4 ECU
 SG_ level : 0|8@1+ (0.1,0) [0|0.7] "" Plant
 SG_ alive : 8|4@1+ (1,0) [0|14] "" Plant
 SG_ brake : 16|8@1+ (0.392157,0) [0|100] "%" Plant
BO_ 513 Status: 1 ECU
 SG_ mode : 0|8@1+ (1,0) [0|5] "" Plant
 SG_ part_of_mode : 2|2@1+ (1,0) [0|3] "" Plant
BO_ 514 Crowded: 1 ECU
 SG_ wide : 0|16@1+ (1,0) [0|5] "" Plant
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;
BA_DEF_ SG_ "GenSigStartValue" INT 0 65535;
BA_DEF_DEF_ "GenMsgCycleTime" 0;
BA_DEF_DEF_ "GenSigStartValue" 0;
BA_ "GenMsgCycleTime" BO_ 256 10;
BA_ "GenMsgCycleTime" BO_ 513 200;
BA_ "GenSigStartValue" SG_ 256 oil 60;
BA_ "GenSigStartValue" SG_ 256 trim 255;
VAL_ 256 oil 60 "Ambient" ;
"""
SETTINGS = {
    "dbc": "bus.dbc",
    "interface": "virtual",
    "channel": "test",
    "counter": "alive",
    "send": {"speed": {"safe": -1}},
    "receive": {"level": {"safe": 0}, "brake": {"safe": 100}},
}


def link_with(encoding="cp1252", **changes):
    Path("bus.dbc").write_text(DBC, encoding)
    return CanLink(CanSection(**SETTINGS | changes), Path())


class Rig:
    """A link, stepped by hand on a clock of the test's, and the ECU's end of its bus."""

    def __init__(self, closing, clock, queue=0, h=1e-3, **changes):
        self.link, self.clock, self.h, self.steps = link_with(**changes), clock, h, 0
        self.link.open()
        closing.callback(self.link._shut)
        self.bus = can.Bus("test", "virtual", preserve_timestamps=True, rx_queue_size=queue)
        closing.enter_context(self.bus)
        self.step()

    def step(self, speed=0):
        self.clock.sleep(self.h)
        self.link.counts.clear()
        fresh = self.link.exchange(self.steps * self.h, self.h, [speed])
        self.steps += 1
        return fresh, dict(+self.link.counts)

    def put(self, identifier, data, age=0, **flags):
        stamp = 5000 + self.clock.now - age
        flags = {"is_extended_id": False} | flags
        self.bus.send(can.Message(stamp, identifier, data=data, **flags))

    def command(self, level, alive, brake=0, size=4, **options):
        self.put(512, bytes([level, alive, brake, 0, 9, 9, 9, 9])[:size], **options)
        fresh, counts = self.step()
        return fresh.get("level"), counts

    def heard(self):
        frames = iter(lambda: self.bus.recv(0), None)
        return [struct.unpack("<hBBBbBx", frame.data) for frame in frames]


@pytest.fixture
def rig(monkeypatch):
    with ExitStack() as closing:
        yield lambda **changes: Rig(closing, ManualClock(monkeypatch), **changes)


def test_signals_are_scaled_and_limited_and_unwired_ones_have_their_start_value_or_raw_0(rig):
    rig = rig(h=0.01)
    rig.step(1234.3)
    rig.step(-1e9)
    assert rig.heard()[1:] == [(4937, 1, 0, 60, -1, 0), (-32000, 2, 0, 60, -1, 0)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
def test_units_are_read_in_either_encoding(encoding):
    (oil,) = link_with(encoding, send={"oil": {"safe": "293.15 K"}}).sent
    assert (oil.unit, oil.safe) == ("°C", pytest.approx(20))


def test_bad_frames_are_counted_and_dropped(rig):
    offer = rig().command
    assert offer(1, 13) == (0.1, {"received": 1})
    assert offer(2, 1) == (0.2, {"received": 1, "lost": 2})
    assert offer(3, 0) == offer(3, 1) == (None, {"reordered": 1})
    assert offer(8, 2) == offer(1, 3, size=2) == offer(1, 15) == (None, {"malformed": 1})
    assert offer(1, 5, is_error_frame=True) == (None, {"malformed": 1})
    assert offer(1, 5, is_extended_id=True) == (None, {"foreign": 1})
    assert offer(1, 5, age=100) == (None, {"late": 1})
    assert offer(1, 6) == (0.1, {"received": 1})
    rng = np.random.default_rng(5)
    for level, alive, size in rng.integers(0, [12, 16, 9], (500, 3)).tolist():
        value, counts = offer(level, alive, size=size)
        assert 0 <= value <= 0.7 if "received" in counts else value is None


def test_the_ends_of_a_range_and_padded_frames_are_received(rig):
    rig = rig()
    rig.put(512, bytes([7, 0, 255, 0, 0xAA, 0xAA, 0xAA, 0xAA]))
    assert rig.step() == ({"level": 0.7, "brake": 100}, {"received": 1})


def test_the_counter_has_the_range_of_the_dbc_in_both_directions(rig):
    rig = rig(h=0.01)
    assert all(rig.command(1, k % 15)[1] == {"received": 1} for k in range(40))
    assert [frame[1] for frame in rig.heard()] == [k % 15 for k in range(41)]


def test_a_counter_that_stands_still_trips_the_watchdog_for_good(rig):
    rig = rig()
    taken = [rig.command(1, 3)[0] for _ in range(300)]
    assert taken == [0.1] + [None] * 299
    assert "Command for 0.1 s, only 299 reordered (alive did not count" in rig.link.silence()


def test_each_message_has_its_own_watchdog_and_is_named(rig):
    rig = rig(receive={"level": {"safe": 0}, "mode": {"safe": 0}})
    for k in range(1390):
        if k in (199, 399, 599, 799):
            rig.put(513, b"\1")
        rig.command(1, k % 15)
        assert not rig.link.silence()
    for k in range(1390, 1410):
        rig.command(1, k % 15)
    assert rig.link.silence() == "the message Status was silent for 0.6 s"


def test_the_greeting_names_the_message_that_is_missing():
    link = link_with(receive={"level": {"safe": 0}, "mode": {"safe": 0}})
    link.open()
    with can.Bus("test", "virtual") as bus:
        bus.send(can.Message(arbitration_id=512, is_extended_id=False, data=bytes(4)))
        assert link.greet([0]) == "the message Status was silent"
    link.close([0])


@pytest.mark.parametrize("h", [1e-3, 3e-3, 7e-3])
def test_a_message_keeps_its_cycle_at_any_step(rig, h):
    rig = rig(h=h)
    for _ in range(round(2.1 / h) - 1):
        rig.step()
    assert len(rig.heard()) == pytest.approx(210, abs=1)


@pytest.mark.parametrize(("jump", "late"), [(1, 1), (0.05, 1), (3600, 1), (-1, 0)])
def test_a_jump_of_the_time_stamps_costs_at_most_one_frame(rig, jump, late):
    rig = rig()
    counts = [rig.command(1, k % 15, age=jump * (k >= 10))[1] for k in range(30)]
    assert 30 - counts.count({"received": 1}) == counts.count({"late": 1}) == late


def test_frames_that_waited_through_a_stall_are_late_but_trip_nothing(rig):
    rig = rig()
    rig.command(1, 0)
    for k in range(1, 4):
        rig.put(512, bytes([2, k, 0, 0]))
        rig.clock.sleep(0.1)
    assert rig.step() == ({}, {"late": 3})
    assert not rig.link.silence()
    assert rig.command(4, 4) == (0.4, {"received": 1})


def test_a_long_step_on_a_full_bus_reads_all_of_it(rig):
    rig = rig(h=0.1)
    for _ in range(800):
        rig.put(1, b"")
    assert rig.command(1, 0) == (0.1, {"received": 1, "foreign": 800})


def test_a_refused_frame_goes_out_in_the_next_step_with_the_same_count(rig):
    rig = rig(queue=1)
    assert [rig.step()[1] for _ in range(10)][-1] == {"unsent": 1}
    first = rig.heard()
    rig.step()
    assert [frame[1] for frame in first + rig.heard()] == [0, 1]


def test_the_safe_values_wait_for_room_in_the_send_buffer(rig):
    rig = rig(queue=1)
    rig.clock.sleep = lambda seconds: rig.bus.queue.full() and heard.extend(rig.heard())
    heard = []
    rig.link.close([-1])
    assert [frame[0] for frame in heard] == [0, -4]


def test_safe_values_that_find_no_room_are_an_error(rig):
    rig = rig(queue=1)
    rig.clock.sleep = lambda seconds: setattr(rig.clock, "now", rig.clock.now + 0.6)
    with pytest.raises(MbdError, match="safe values did not go out: the message Sensors"):
        rig.link.close([-1])


class Turns:
    """A clock for paced runs, which calls `between` before each step and never waits."""

    def __init__(self, between):
        self._now = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: 0)
        self._wait = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(lambda *_: between() or 0)
        self.realtime = Realtime(clock=(address_of(self._now), address_of(self._wait)))


def test_connections_convert_the_units_of_the_dbc():
    Path("bus.dbc").write_text(DBC, "cp1252")
    bench = """
        components.disc = { source = "friction_joint", set.initial_speed = "1500 rpm" }
        connections = [
            { from = "disc.w_r", to = "ecu.speed" },
            { from = "ecu.brake", to = "disc.friction_scale" },
        ]
        [components.ecu.can]
        dbc = "bus.dbc"
        interface = "virtual"
        channel = "units"
        timeout = 600
        connect_timeout = 600
        max_age = 600
        send.speed = { safe = 0 }
        receive.brake = { safe = 100, start = 0 }
    """

    def answer(frame):
        bus.send(can.Message(arbitration_id=512, is_extended_id=False, data=bytes([0, 0, 51, 0])))

    with can.Bus("units", "virtual") as bus, can.Notifier(bus, [answer], timeout=0.01):
        turns = Turns(lambda: answer(None))
        result = mbdcore.run(
            write("bench.toml", bench),
            stop=0.01,
            step=1e-3,
            realtime=turns.realtime,
            record=["ecu.speed", "disc.w_r", "disc.friction_scale"],
        )
    assert result.final["ecu.speed"] == pytest.approx(1500, rel=0.01)
    assert result.final["ecu.speed"] == pytest.approx(
        result.final["disc.w_r"] * 30 / math.pi, rel=1e-3
    )
    assert result.final["disc.friction_scale"] == pytest.approx(0.2, rel=1e-6)


def test_the_example_runs_and_replays(tmp_path):
    mbdcore.copy_example("bench_can")
    peer = Path("bench_can/peer.py")
    peer.write_text(peer.read_text().replace("timeout=2", "timeout=600"))
    patient = {f"controller.{key}": 600 for key in ("timeout", "connect_timeout", "max_age")}
    patient["controller.channel"] = tmp_path.name  # its own, since the peer outlives the test

    def await_answer():
        frames = list(iter(lambda: spy.recv(0), None))
        if frames and frames[-1].arbitration_id == 256:
            spy.recv(600)

    with can.Bus(tmp_path.name, "virtual") as spy:
        turns = Turns(await_answer)
        result = mbdcore.run(
            "bench_can.toml", patient, stop=1, realtime=turns.realtime, capture="capture.csv"
        )
    assert result.final["controller.received"] > 990
    assert result.final["controller.slider_position"] < 6.5
    with can.LogReader("capture.controller.asc") as log:
        frames = [(frame.arbitration_id, frame.is_rx) for frame in log]
    assert set(frames) == {(256, False), (512, True)}
    assert frames.count((256, False)) == 1001  # the safe values go last
    assert frames.count((512, True)) == result.final["controller.received"]
    again = mbdcore.run(EXAMPLES / "bench_can.toml", stop=1, replay="capture.csv")
    assert all(np.array_equal(again[name], column) for name, column in result.columns.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"receive": {"break": {"safe": 1}}}, "Did you mean 'brake'"),
        ({"receive": {"alive": {"safe": 1}}}, 'Write "Sensors.alive"'),
        ({"receive": {"level": {"safe": 4}}}, "at most 0.7"),
        ({"receive": {"level": {"safe": 30, "max": 99}}}, "at most 25.55"),
        ({"receive": {"mode": {"safe": 1}, "Status.mode": {"safe": 1}}}, "the same signal"),
        ({"receive": {"wide": {"safe": 1}}}, "Crowded: The signal wide does not fit"),
        ({"receive": {"mode": {"safe": 1}, "part_of_mode": {"safe": 1}}}, "overlapping"),
        ({"send": {"Sensors.alive": {"safe": 1}}}, "counts alive itself"),
        ({"counter": "live"}, "Did you mean 'alive'"),
        ({"dbc": __file__}, "not a DBC file"),
    ],
)
def test_a_bad_link_is_refused_by_name(change, message):
    with pytest.raises(MbdError, match=message):
        link_with(**change)
