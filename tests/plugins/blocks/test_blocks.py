"""The signal blocks against closed forms and SciPy, through their FMUs."""

import math

import numpy as np
import pytest
from scipy import signal, stats
from scipy.integrate import solve_ivp

import mbdcore
from mbdcore import Connection, System, component
from mbdcore.errors import MbdError
from mbdcore.model import configure, load_model
from support.exchange import Cached, Exchanged


def chain(*blocks, **options):
    """Each block feeds the next. Gives the times and the last one's output."""
    parts = [component(f"b{i}", *block) for i, block in enumerate(blocks)]
    port = "setpoint" if blocks[-1][0] == "pid" else "u"
    wires = [Connection(f"b{i}.y", f"b{i + 1}.{port}") for i in range(len(blocks) - 1)]
    result = mbdcore.run(System("chain", parts, wires), **options)
    return result["time"], result[f"b{len(blocks) - 1}.y"]


def exchanged(name, values=None):
    variant = configure(load_model(name), values)
    return Exchanged(Cached(configure(variant.model, variant.structure)), variant.values)


SOURCES = [
    ("step", {"start_time": 0.3, "height": 2, "offset": 1}, lambda t: 1 + 2 * (t > 0.2999)),
    ("ramp", {"start_time": 0.25, "duration": 0.5}, lambda t: np.clip(2 * t - 0.5, 0, 1)),
    (
        "sine",
        {"frequency": 1.5, "phase": "90 deg", "start_time": 0.25, "offset": 3},
        lambda t: 3 + (t > 0.25) * np.cos(3 * np.pi * (t - 0.25)),
    ),
    (
        "table",
        {"times": [0.15, 0.6, 0.6, 0.85], "values": [1, 2, 5, 4]},
        lambda t: np.interp(t, [0.15, 0.6 - 1e-13, 0.6 - 1e-14, 0.85], [1, 2, 5, 4]),
    ),
    (
        "table",
        {"times": "200, 700 ms", "values": [1, 3], "interpolation": "hold"},
        lambda t: 1 + 2 * (t > 0.6999),
    ),
]


@pytest.mark.parametrize(("name", "values", "exact"), SOURCES)
def test_sources_are_exact_through_both_interfaces(name, values, exact):
    times, y = chain((name, values), stop=1, step=0.1)
    assert y == pytest.approx(exact(times), abs=1e-11)
    times = np.linspace(0.02, 0.98, 13)
    assert exchanged(name, values).solve([0, *times])["y"][1:] == pytest.approx(exact(times))


def test_noise_is_normal_white_and_independent_of_the_step():
    values = {"seed": 7, "interval": 0.01, "mean": 2, "deviation": 3}
    _, y = chain(("noise", values), stop=200, step=0.01)
    assert stats.kstest(y, stats.norm(2, 3).cdf).pvalue > 0.01
    _, other = chain(("noise", values | {"seed": 8}), stop=200, step=0.01)
    for one, two in ((y[1:], y[:-1]), (y, other), (y[1:], other[:-1])):
        assert abs(np.corrcoef(one, two)[0, 1]) < 0.03
    assert list(chain(("noise", values), stop=7, step=0.07)[1]) == list(y[:701:7])
    assert list(exchanged("noise", values).solve([0, 0.015, 0.025])["y"]) == list(y[:3])


@pytest.mark.parametrize("seed", range(6))
def test_transfer_function_is_exact_for_a_ramp_at_any_step(seed):
    rng = np.random.default_rng(seed)
    pair = 10 ** rng.uniform(0, 2) * np.exp(1j * rng.uniform(1.6, 3))
    poles = [pair, pair.conjugate(), -(10 ** rng.uniform(-1, 6)), 0.0 if seed % 3 else -2.0]
    above, below = rng.normal(size=5 if seed % 2 else 3), 3 * np.poly(poles).real
    block = "transfer_function", {"numerator": above, "denominator": below}
    times, y = chain(("ramp", {"duration": 9, "offset": 1}), block, stop=3, step=10 ** -(seed % 3))
    exact = signal.lsim((above, below), 1 + times / 9, times)[1]
    assert y == pytest.approx(exact, abs=1e-8 * abs(exact).max())


@pytest.mark.parametrize(("kind", "order"), [("low_pass", 1), ("high_pass", 3), ("low_pass", 8)])
def test_filter_is_butterworths(kind, order):
    values = {"kind": kind, "order": order, "cutoff": 2, "u": 1}
    expected = signal.butter(order, 4 * np.pi, kind.removesuffix("_pass"), analog=True)
    times, y = chain(("filter", values), stop=2, step=0.125)
    assert y == pytest.approx(signal.step(expected, T=times)[1], abs=1e-9)
    assert exchanged("filter", values).solve(times)["y"] == pytest.approx(y, abs=1e-6)
    steady = chain(("filter", values | {"steady_start": True}), stop=1, step=0.5)[1]
    assert steady == pytest.approx([float(kind == "low_pass")] * 3, abs=1e-12)


@pytest.mark.parametrize("start", [0.5, 0.637])
def test_a_jump_reaches_its_target_at_its_own_time(start):
    lag = "transfer_function", {"denominator": [0.5, 1]}
    times, y = chain(("step", {"start_time": start}), lag, stop=2, step=0.25)
    assert list(times) == [0.25 * i for i in range(9)]
    assert y == pytest.approx(-np.expm1(-2 * np.maximum(times - start, 0)), abs=3e-6)


@pytest.mark.parametrize("algorithm", [None, "iterative"])
def test_a_loop_of_blocks_follows_a_step_and_its_jump_is_no_coupling_error(algorithm):
    parts = [
        component("demand", "step", {"start_time": 0.2005}),
        component("control", "pid", {"kp": 2, "ki": 2}),
        component("plant", "transfer_function", {"denominator": [1, 1]}),
    ]
    wires = ("demand.y", "control.setpoint"), ("plant.y", "control.measurement")
    wires += (("control.y", "plant.u"),)
    system = System("loop", parts, [Connection(*wire) for wire in wires])
    result = mbdcore.run(system, stop=2, algorithm=algorithm)
    exact = -np.expm1(-2 * np.maximum(result["time"] - 0.2005, 0))
    assert result["plant.y"] == pytest.approx(exact, abs=1e-3)
    assert not result.summary.adjustments
    assert max(error.relative for error in result.summary.coupling_errors) < 0.01


@pytest.mark.parametrize("delay", [0.03, 0.1, 0.37])
def test_delay_need_be_no_multiple_of_the_step(delay):
    points = {"times": [0, 0.25, 0.8], "values": [1, 3, -1]}
    times, y = chain(("table", points), ("delay", {"delay": delay}), stop=1.5, step=0.1)
    assert y == pytest.approx(np.interp(times - delay + 1e-15, *points.values(), left=0))


def test_delay_says_when_it_is_full_and_has_pades_form():
    with pytest.raises(MbdError, match="Raise capacity"):
        chain(("sine",), ("delay", {"capacity": 50}), stop=1, step=1e-3)
    assert "pade_order" in mbdcore.info("delay").facts["Model Exchange"]
    times, y = chain(("sine",), ("delay", {"pade_order": 4}), stop=2, step=1e-3)
    assert y[1000:] == pytest.approx(np.sin(2 * np.pi * (times[1000:] - 0.1)), abs=1e-5)


@pytest.mark.parametrize("step", [2.0, 0.01])
@pytest.mark.parametrize("tracking", [0.0, 0.05])
def test_pid_with_limits_is_exact_at_any_step(step, tracking):
    kp, ki, kd, lag, points = 2, 5, 0.3, 0.05, ([0, 0.3, 2, 2.5, 4], [0, 1, 1, -0.6, 0.2])
    values = {"kp": kp, "ki": ki, "kd": kd, "filter_time": lag, "tracking_time": tracking}
    values |= {"minimum": -1.5, "maximum": 3}

    def unlimited(t, x):
        error = np.interp(t, *points)
        return kp * error + x[0] + kd * (error - x[1]) / lag

    def rates(t, x):
        error, v = np.interp(t, *points), unlimited(t, x)
        return ki * error + (np.clip(v, -1.5, 3) - v) / (tracking or kp / ki), (error - x[1]) / lag

    source = "table", {"times": points[0], "values": points[1]}
    times, y = chain(source, ("pid", values), stop=4, step=step)
    x = solve_ivp(rates, (0, 4), [0, 0], "LSODA", times, rtol=1e-11, atol=1e-12, max_step=0.01).y
    assert y == pytest.approx(np.clip(unlimited(times, x), -1.5, 3), abs=1e-7)
    assert -1.5 < y[-1] < 3
    inputs = {"setpoint": lambda t: np.interp(t, *points)}
    solved = exchanged("pid", values).solve(times, inputs, breaks=points[0])
    assert solved["y"] == pytest.approx(y, abs=1e-5)


def test_without_anti_windup_the_integral_runs_on():
    source = "table", {"times": [0, 5, 5], "values": [1, 1, -1]}
    for anti_windup, last in ((True, -math.exp(-5) - 1), (False, 1)):
        values = {"ki": 1, "maximum": 1, "anti_windup": anti_windup}
        assert chain(source, ("pid", values), stop=6, step=1)[1][-1] == pytest.approx(
            last, abs=1e-4
        )


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("table", {"times": [0, 2, 1], "values": [1, 2, 3]}, "must not decrease"),
        ("table", {"times": [0, 1, 2], "values": [1, 2]}, "takes 3 values, not 2"),
        ("transfer_function", {"numerator": [1, 0, 0]}, "higher degree"),
        ("transfer_function", {"denominator": [0, 1]}, "must not be 0"),
        ("pid", {"minimum": 2, "maximum": 1}, "must not be above"),
        ("step", {"height": "1 N", "offset": "1 m"}, "cannot be converted"),
        ("step", {"unit": "wombat"}, "unit = 'wombat'"),
    ],
)
def test_bad_values_are_named(name, values, message):
    with pytest.raises(MbdError, match=message):
        configure(load_model(name), values)
