"""Wiring, initial values, time and timed changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mbdcore
from mbdcore import MbdError
from support import read_csv
from support.toys import clock, gain, inp, integrator, out, par, system, toy


def pair(source_unit, target_unit, **options):
    source = toy("source", {"k": par(20.0), "y": out(source_unit)}, outputs="y = k;")
    variables = {"u": inp(unit=target_unit), "y": out(depends=["u"])}
    parts = {"a": source, "b": toy("target", variables, outputs="y = u;")}
    return system(parts, [("a.y -> b.u", options)], step=0.5)


@pytest.mark.parametrize(
    ("units", "options", "expected"),
    [
        (("km/h", "m/s"), {}, 20 / 3.6),
        (("degC", "K"), {}, 293.15),
        (("degC", "degF"), {"gain": 2, "offset": 1}, 137),
        (("rpm", "rad/s"), {}, 20 * np.pi / 30),
        (("kN", "N*m"), {"gain": "50 cm"}, 1e4),
        (("m", "mm"), {"offset": "1 cm"}, 20010),
        (("m", "N"), {"convert_units": False}, 20),
    ],
)
def test_units_gain_and_offset(units, options, expected):
    assert mbdcore.run(pair(*units, **options))["b.y"] == pytest.approx(expected)


def test_a_unit_clash_is_refused():
    with pytest.raises(MbdError, match=r"a.y -> b.u: m cannot be converted to N"):
        mbdcore.run(pair("m", "N"))


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (["clock.wav -> g.u"], "Unknown output 'clock.wav'. Did you mean 'clock.wave'"),
        (["clok.y -> g.u"], "Unknown component 'clok'.*Did you mean 'clock'"),
        (["g.u -> clock.y"], "g.u has the causality input, where output is needed"),
        (["clock.y -> g.k"], "g.k has the causality parameter"),
        (["clock -> g.u"], "component.variable"),
        (["clock.y -> g.u", "clock.wave -> g.u"], "g.u is connected twice"),
    ],
)
def test_bad_wiring_names_the_port(links, message):
    with pytest.raises(MbdError, match=message):
        mbdcore.run(system({"clock": clock(), "g": gain()}, links))


def test_outputs_are_summed_when_asked_for():
    links = [("c.y -> g.u", {"sum": True}), ("c.wave -> g.u", {"sum": True, "gain": -2})]
    result = mbdcore.run(system({"c": clock(), "g": gain()}, links, step=0.25))
    assert result["g.y"] == pytest.approx(result["time"] - 2 * np.sin(result["time"]))


@pytest.mark.parametrize("algorithm", ["gauss-seidel", "jacobi"])
def test_the_first_row_holds_consistent_initial_values(algorithm):
    parts = {
        "second": {"source": gain(), "set": {"k": 2}},
        "first": {"source": "gain.fmu", "set": {"b": 1}},
        "state": {"source": integrator(), "set": {"x0": 5}},
    }
    links = ["first.y -> second.u", "state.x -> first.u", "second.y -> state.u"]
    result = mbdcore.run(system(parts, links, step=0.1), algorithm=algorithm)
    assert [result[name][0] for name in ("state.x", "first.y", "second.y")] == [5, 6, 12]
    assert result["state.x"][1] == pytest.approx(5 + 0.1 * 12)


def test_decimal_times_are_exact_and_read_back_exactly():
    result = mbdcore.run(clock(), start=-1, stop=2, step=1e-3, output="rows.csv")
    assert result["time"].tolist() == [round(k / 1000, 3) for k in range(-1000, 2001)]
    assert read_csv("rows.csv")["wave"].tolist() == result["wave"].tolist()
    assert result.summary.steps == 3000


def test_rows_start_and_end_on_time_for_any_grid():
    file = clock()

    @given(st.floats(-5, 5), st.floats(0.01, 3), st.floats(0.01, 1), st.none() | st.floats(0.01, 1))
    def check(start, span, step, interval):
        result = mbdcore.run(
            file, start=start, stop=start + span, step=step, output_interval=interval
        )
        time = result["time"]
        assert (time[0], time[-1]) == (start, start + span)
        assert np.diff(time).min() > 0
        assert np.diff(time).max() <= (interval or step) * (1 + 1e-6)
        assert result["y"] == pytest.approx(time, abs=1e-6)

    check()


def test_timed_changes_act_from_their_time_on():
    tunable = par(1.0, attributes={"variability": "tunable"})
    file = toy("plant", {"u": inp(), "k": tunable, "x": out()}, "x += h * k * u;")
    changes = [{"time": 0.25, "set": {"p.u": 1}}, {"time": "500 ms", "set": {"p.k": 3}}]
    result = mbdcore.run(system({"p": file}, changes=changes, step=0.2))
    assert result.final["p.x"] == pytest.approx(0.25 + 1.5)
    with pytest.raises(MbdError, match=r"g.k is no input or tunable parameter"):
        mbdcore.run(system({"g": gain()}, changes=[{"time": 1, "set": {"g.k": 2}}]))


def test_a_connection_that_carries_nan_ends_the_run():
    source = toy("source", {"y": out()}, outputs="y = sqrt(0.45 - s->time);")
    with pytest.raises(MbdError, match=r"s.y -> g.u carries NaN"):
        mbdcore.run(system({"s": source, "g": gain()}, ["s.y -> g.u"], step=0.1))


def test_a_choice_of_what_to_record():
    file = system({"c": clock(), "i": integrator()}, step=0.5)
    assert list(mbdcore.run(file, record=["c.w*", "i.sum"]).columns) == ["time", "c.wave", "i.sum"]
    with pytest.raises(MbdError, match="Did you mean 'c.wave'"):
        mbdcore.run(file, record=["c.wav"])
