"""Faults and their triggers, against closed forms."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from scipy import stats

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.loop.compiled import Loop
from support import EXAMPLES
from support.peers import free_port, speed_controller, write_bench
from support.toys import clock, gain, inp, integrator, out, par, quarter_truck, system, toy

ALGORITHMS = [
    {"algorithm": "gauss-seidel"},
    {"algorithm": "gauss-seidel", "extrapolation": True},
    {"algorithm": "jacobi"},
    {"algorithm": "iterative"},
    {"algorithm": "ecco"},
]


def variant(base, name="variant.toml", **tables):
    Path(name).write_text(tomli_w.dumps({"base": base, **tables}))
    return name


def line(**fault):
    """`g.y` is the time, as the fault leaves it. Row i shows the step that ends at i / 10."""
    base = system({"c": clock(), "g": gain()}, ["c.y -> g.u"], step=0.1, stop=1)
    return variant(base, faults={"f": {"to": "g.u"} | fault})


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"kind": "stuck"}, lambda t: 0.3),
        ({"kind": "stuck", "value": 7}, lambda t: 7),
        ({"kind": "bias", "value": -2}, lambda t: t - 2),
        ({"kind": "gain", "value": "50 %"}, lambda t: t / 2),
        ({"kind": "Quantization", "value": 0.27}, lambda t: 0.27 * np.round(t / 0.27)),
        ({"kind": "dropout"}, lambda t: 0.3),
        ({"kind": "dropout", "value": 0}, lambda t: 0),
        ({"kind": "delay", "value": "200 ms"}, lambda t: t - 0.2),
        ({"kind": "delay", "value": 0.03}, lambda t: t - 0.03),
        ({"kind": "delay", "value": 5}, lambda t: 0),
    ],
)
def test_each_kind_acts_in_its_window_alone(fault, expected):
    result = mbdcore.run(line(start="300 ms", duration=0.4, **fault))
    t = result["time"]
    assert result["g.y"] == pytest.approx(np.where((t > 0.35) & (t < 0.75), expected(t), t))
    assert result["faults.f.active"].tolist() == ((t > 0.25) & (t < 0.65)).tolist()
    (record,) = result.summary.faults
    assert (record.first_time, record.active_time) == pytest.approx((0.3, 0.4))


@pytest.mark.parametrize(
    ("trigger", "rows"),
    [
        ({"when": "c.y > 0.65"}, [7, 8, 9, 10]),
        ({"when": "c.y > 0.15", "after": 0.2, "duration": 0.2}, [4, 5]),
        ({"when": "c.y > 0.15", "start": 0.5, "stop": 0.7}, [5, 6]),
        ({"while": "0.15 < c.y < 0.35 or time >= 900 ms"}, [2, 3, 9, 10]),
        ({"when": "abs(abs(c.y - 0.5) - 0.3) < 0.01", "duration": 0.1}, [2]),
        ({"when": "abs(abs(c.y - 0.5) - 0.3) < 0.01", "duration": 0.1, "repeat": True}, [2, 8]),
        ({"enabled": False}, []),
    ],
)
def test_triggers(trigger, rows):
    result = mbdcore.run(line(kind="bias", value=1, **trigger))
    assert np.flatnonzero(result["faults.f.active"]).tolist() == rows
    assert np.flatnonzero(result["g.y"] - result["time"] > 0.5).tolist() == [
        row + 1 for row in rows if row < 10
    ]


def test_a_fault_that_never_acts_is_a_warning(caplog):
    mbdcore.run(line(kind="stuck", when="c.y > 2"))
    assert "Fault f: Never acted, since it was not triggered" in caplog.text


@pytest.mark.parametrize("algorithm", ["gauss-seidel", "jacobi", "iterative"])
def test_a_pulse_between_two_steps_arrives_whole(algorithm):
    base = system({"g": gain(), "i": integrator()}, ["g.y -> i.u"], step=0.1, stop=1)
    pulse = {"kind": "bias", "to": "i.u", "value": 100, "start": 0.42, "duration": "10 ms"}
    result = mbdcore.run(variant(base, faults={"pulse": pulse}), algorithm=algorithm)
    assert result.final["i.x"] == pytest.approx(1.0)


def test_a_fault_acts_at_the_end_that_it_names_and_in_its_unit():
    source = toy("source", {"k": par(20.0), "y": out("m"), "z": out("m")}, outputs="y = z = k;")
    target = toy("target", {"u": inp(unit="mm"), "y": out(depends=["u"])}, outputs="y = u;")
    links = [("a.y -> b.u", {"gain": 2, "sum": True}), ("a.z -> b.u", {"sum": True}), "a.y -> c.u"]
    base = system({"a": source, "b": target, "c": target}, links, step=0.5)

    def final(**ends):
        faults = {"f": {"kind": "stuck", "value": "100 cm"} | ends}
        return [mbdcore.run(variant(base, faults=faults)).final[n] for n in ("b.y", "c.y")]

    assert final(**{"from": "a.y"}) == pytest.approx([22000, 1000])
    assert final(**{"from": "a.y", "to": "b.u"}) == pytest.approx([21000, 20000])
    assert final(to="b.u") == pytest.approx([1000, 20000])


def test_an_input_from_a_file_takes_faults():
    Path("in.csv").write_text("time,g.u\n0,0\n1,10\n")
    base = system({"g": gain()}, step=0.1, stop=1, input="in.csv")
    plain = mbdcore.run(base)["g.y"]
    late = mbdcore.run(variant(base, faults={"f": {"kind": "delay", "to": "g.u", "value": 0.3}}))
    assert late["g.y"][4:] == pytest.approx(plain[1:-3])


def test_noise_is_normal_seeded_and_independent_of_the_step():
    file = line(kind="noise", value=2, seed=5, interval="1 ms")

    def noise(values=None, step=1e-3):
        result = mbdcore.run(file, values, stop=5, step=step, output_interval=1e-3)
        return (result["g.y"] - result["time"])[1:]

    first, other = noise(), noise({"faults.f.seed": 6})
    assert stats.kstest(first, stats.norm(0, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.05
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.05
    assert noise(step=2.5e-4) == pytest.approx(first)


def test_dropout_loses_its_share_of_samples_and_holds_the_last():
    result = mbdcore.run(line(kind="dropout", probability="30 %"), step=1e-3, stop=5)
    lost = (result["time"] - result["g.y"])[1:] > 1e-6
    assert lost.mean() == pytest.approx(0.3, abs=0.02)
    assert not np.diff(result["g.y"])[lost].any()


TRUCK_FAULTS = {
    "late": {"kind": "delay", "to": "wheel.force", "value": "4 ms", "start": 0.2},
    "weak": {"kind": "gain", "from": "chassis.force", "value": 0.7, "when": "time > 0.2999"},
    "noisy": {"kind": "noise", "to": "wheel.force", "value": "0.3 kN", "interval": "20 ms"},
    "coarse": {"kind": "quantisation", "to": "chassis.wheel_speed", "value": "1 mm/s"},
    "lossy": {"kind": "dropout", "to": "chassis.wheel_speed", "probability": 0.2, "interval": 0.01},
    "frozen": {"kind": "stuck", "to": "wheel.force", "start": 0.35, "duration": 0.1},
}


def test_every_algorithm_converges_to_one_faulty_run():
    file = variant(quarter_truck(stop=0.5, output_interval=0.01), faults=TRUCK_FAULTS)
    fine = mbdcore.run(file, step=4e-5, algorithm="gauss-seidel")["chassis.z"]
    healthy = mbdcore.run(file, {"faults": "none"}, step=1e-3)["chassis.z"]
    effect = np.abs(fine - healthy).max()
    assert effect > 2e-3
    for options in [*ALGORITHMS, {}]:
        result = mbdcore.run(file, step=1e-4, **options)
        assert np.abs(result["chassis.z"] - fine).max() < 0.05 * effect, options
        assert result.summary.rejected_steps or options.get("algorithm") != "iterative"
        assert not result.summary.adjustments


@pytest.mark.parametrize("options", ALGORITHMS)
def test_until_it_starts_a_fault_changes_no_bit(options):
    base = quarter_truck(stop=0.3)
    later = {name: fault | {"start": 9} for name, fault in TRUCK_FAULTS.items()}
    plain, armed = (mbdcore.run(f, **options) for f in (base, variant(base, faults=later)))
    assert all(np.array_equal(column, armed[name]) for name, column in plain.columns.items())


@pytest.mark.parametrize("options", ALGORITHMS)
def test_a_restored_state_repeats_its_faults_and_forgets_its_verdicts(options):
    assertions = {"early": {"always": "time < 0.5"}}
    file = variant(quarter_truck(stop=1), faults=TRUCK_FAULTS, assertions=assertions)
    with mbdcore.open(file, **options) as simulation:
        simulation.advance(0.25)
        saved, ends = simulation.save(), []
        for _ in range(2):
            simulation.restore(saved)
            assert simulation["assertions.early.passed"] and not simulation["faults.weak.active"]
            for _ in range(3):
                simulation.step()
                assert simulation["assertions.early.margin"] == pytest.approx(0.5 - simulation.time)
            simulation.advance(0.5)
            summary = simulation.summary()
            ends.append((simulation["chassis.z"], summary.faults, summary.assertions))
        assert ends[0] == ends[1] and summary.passed is False


@pytest.mark.parametrize("event_mode", [False, True])
def test_faults_in_an_algebraic_loop(event_mode):
    capabilities = {"hasEventMode": True, "canGetAndSetFMUState": False} if event_mode else {}
    part = {"source": gain(3 if event_mode else 2, **capabilities), "set": {"k": 0.5, "b": 1}}
    base = system({"a": part, "b": part}, ["a.y -> b.u", "b.y -> a.u"], step=0.1, stop=1)
    faults = {
        "bias": {"kind": "bias", "to": "a.u", "value": 3, "start": 0.2, "stop": 0.4},
        "stuck": {"kind": "stuck", "to": "a.u", "start": 0.4, "stop": 0.6},
        "coarse": {"kind": "quantisation", "to": "a.u", "value": 1.5, "start": 0.8},
    }
    result = mbdcore.run(variant(base, faults=faults))
    assert result["a.y"] == pytest.approx([2, 2, 2, 4, 4, 4, 4, 2, 2, 1.75, 1.75])


def test_a_delay_that_makes_a_loop_unstable_is_not_blamed_on_the_coupling():
    late = {"kind": "delay", "to": "wheel.force", "value": "30 ms"}
    result = mbdcore.run(variant(quarter_truck(damping=3e3, stop=3), faults={"late": late}))
    assert np.abs(result["wheel.z"]).max() > 10 and not result.summary.adjustments


def test_a_variant_replaces_a_connection_and_amends_a_fault():
    first = line(kind="bias", value=1, start=0.5)
    wave = {"from": "c.wave", "to": "g.u", "replace": True}
    second = variant(first, "second.toml", connections=[wave], faults={"f": {"value": 2}})
    assert mbdcore.run(second)["g.y"][[5, 10]] == pytest.approx([np.sin(0.5), np.sin(1) + 2])
    with pytest.raises(MbdError, match=r"connection to 'g.uu' for x.toml to replace.*'g.u'"):
        mbdcore.run(variant(first, "x.toml", connections=[wave | {"to": "g.uu"}]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "stuk"}, "Fault 'f': Unknown kind 'stuk'. Did you mean 'stuck'"),
        ({"kind": "bias"}, "needs a value"),
        ({"kind": "bias", "value": 1, "seed": 1}, "takes no seed"),
        ({"kind": "stuck", "strat": 1}, "Did you mean 'start'"),
        ({"kind": "delay", "value": "3 kg"}, "kg cannot be converted to s"),
        ({"kind": "delay", "value": -1}, "delay must be at least 0"),
        ({"kind": "quantisation", "value": 0}, "above 0"),
        ({"kind": "dropout", "probability": 30}, "at most 1"),
        ({"kind": "stuck", "from": "c.wave"}, "no connection from c.wave to g.u"),
        ({"kind": "stuck", "start": 2, "stop": 1}, "before start"),
        ({"kind": "stuck", "when": "c.yy > 1"}, "Did you mean 'c.y'"),
    ],
)
def test_a_bad_fault_is_refused(fault, message):
    with pytest.raises(MbdError, match=message):
        mbdcore.run(line(**fault))


def test_a_paced_bench_with_faults_replays_to_equal_bits():
    faults = {
        "noise": {"kind": "noise", "to": "ecu.speed", "value": "2 rpm", "seed": 3},
        "lossy": {"kind": "dropout", "from": "ecu.torque", "probability": 0.5},
        "late": {"kind": "delay", "to": "rod.drive_torque", "value": "3 ms", "start": 0.0505},
        "weak": {"kind": "gain", "from": "ecu.torque", "value": 0.5, "when": "rod.w_r > 1 rpm"},
    }
    with speed_controller() as (port, _):
        base = write_bench(port, 'mode = "lockstep"\ntimeout = 600\nconnect_timeout = 600')
        file = variant(str(base), faults=faults, assertions={"a": {"always": "rod.w_r < 0.1"}})
        live = mbdcore.run(file, realtime=True, capture="capture.csv")
    again = mbdcore.run(file, replay="capture.csv")
    assert all(np.array_equal(column, again[name]) for name, column in live.columns.items())
    assert live.summary.assertions == again.summary.assertions
    assert live.summary.faults == again.summary.faults
    assert all(fault.active_time for fault in live.summary.faults)


def test_the_cranes_campaign_on_the_bench_is_that_with_the_simulated_controller():
    chosen = {"faults": "noisy_encoder+lossy_bus+load_cell_drift"}
    link = {"peer": free_port(), "timeout": 600, "connect_timeout": 600}
    values = chosen | {f"controller.{key}": value for key, value in link.items()}
    bench = mbdcore.run(EXAMPLES / "crane_faults/bench.toml", values, stop=1.5)
    simulated = mbdcore.run(EXAMPLES / "crane_faults.toml", chosen, stop=1.5)
    assert all(np.array_equal(column, bench[name]) for name, column in simulated.columns.items())
    assert bench.summary.passed and bench.final["controller.winch_torque"] < 0


def test_no_step_allocates():
    assertions = {"low": {"always": "abs(wheel.z) < 1 m", "when": "faults.weak.active"}}
    file = variant(quarter_truck(), faults=TRUCK_FAULTS, assertions=assertions)
    with mbdcore.open(file, step=1e-3, algorithm="gauss-seidel") as simulation:
        loop, peaks = Loop(simulation.engine), []
        for steps in (0, 0, 1000):
            tracemalloc.start()  # it sees Numba's allocator too
            loop.run(steps)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert simulation.time == 1 and all(f.active_time for f in simulation.summary().faults)
    assert peaks[2] <= peaks[1]


@pytest.mark.parametrize("kind", ["stuck", "delay", "dropout"])
def test_arrays_and_other_types(kind):
    types = {"v": ("Real", [0.0, 0.0]), "on": ("Boolean", 0), "n": ("Int64", 0)}
    outputs = {name: out(type=t, start=start) for name, (t, start) in types.items()}
    inputs = {f"{name}_in": inp(start, type=t) for name, (t, start) in types.items()}
    counts = "v[0] = n = rint(10 * s->time); v[1] = -n; on = n > 4;"
    copies = "v[0] = v_in[0]; v[1] = v_in[1]; on = on_in; n = n_in;"
    parts = {
        "a": toy("counts", outputs, outputs=counts, fmi=3),
        "b": toy("copies", outputs | inputs, outputs=copies, fmi=3),
    }
    base = system(
        parts, [f"a.{n} -> b.{n}_in" for n in types], step=0.1, stop=1, algorithm="jacobi"
    )
    values = {"stuck": [[7, -7], False, 7], "delay": [0.25] * 3, "dropout": [None] * 3}[kind]
    faults = {
        name: {"kind": kind, "from": f"a.{name}", "start": 0.3}
        | ({} if v is None else {"value": v})
        for name, v in zip(types, values, strict=True)
    }
    result = mbdcore.run(variant(base, faults=faults), record=["b.v_in", "b.on_in", "b.n_in"])
    level, on, n = {"stuck": (7, False, 7), "delay": (6.5, True, 6), "dropout": (2, False, 2)}[kind]
    assert list(result.final.values())[1:] == pytest.approx([level, -level, on, n])
    with pytest.raises(MbdError, match=r"a\.on is no number"):
        mbdcore.run(variant(base, faults={"f": {"kind": "bias", "from": "a.on", "value": 1}}))
