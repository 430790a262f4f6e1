import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mbdcore
from mbdcore import MbdError
from mbdcore.model import Instance, configure, load_model
from support import ROOT, relative_error, write, write_csv

ANCF_TIP = np.loadtxt(ROOT / "tests/data/sliding_beam_tip.csv", delimiter=",", skiprows=1)[:, 1]
"""From Exudyn 1.13.6: 50 ANCF cable elements and a sliding joint, at a step of 2e-5 s."""
LENGTH, BENDING, LINE_MASS = 2.0, 210e9 * 0.02**4 / 12, 7850 * 4e-4
BOOM = {"length": 12, "area": 0.03, "second_moment": 1.5e-3, "tip_mass": 2000, "gravity": 9.81}


def reference_case(values=(), step=1e-3, stop=1.0, **settings):
    time = np.arange(round(stop / step) + 1) * step
    write_csv(
        "in.csv",
        time=time,
        slider_position=1 - 0.5 * np.cos(np.pi * time),
        tip_force=-(1 - np.cos(16 * np.pi * time)) / 2,
    )
    settings = {"output_interval": 1e-3} | settings
    return mbdcore.run(
        "sliding_beam", dict(values), input="in.csv", step=step, stop=stop, **settings
    )


def static(**values):
    return mbdcore.run("sliding_beam", values, stop=0.05).final


def test_the_default_model_matches_the_ancf_history():
    assert relative_error(reference_case()["tip_deflection"], ANCF_TIP) < 3e-4


def test_the_full_model_matches_the_ancf_history():
    assert (
        relative_error(reference_case({"basis": "full"}, 1e-4)["tip_deflection"], ANCF_TIP) < 2e-5
    )


@pytest.mark.parametrize(
    ("values", "limit"),
    [({}, 2e-4), ({"modes": 12}, 1e-3), ({"basis": "plain"}, 3e-3)],
    ids=["20 modes", "12 modes", "plain"],
)
def test_reduced_models_match_the_full_one(values, limit):
    full, reduced = reference_case({"basis": "full"}), reference_case(values)
    for name in ("tip_deflection", "shape", "energy"):
        assert relative_error(reduced[name], full[name]) < limit
    for name in ("slider_force", "root_force", "root_moment", "bending_moment"):
        assert relative_error(reduced[name], full[name]) < 5e-3


@pytest.mark.parametrize("root", ["clamped", "pinned"])
def test_another_boom_path_and_every_load(root):
    time = np.arange(2001) * 1e-3
    write_csv(
        "in.csv",
        time=time,
        slider_position=6 + 2.9 * np.sin(2.5 * time) ** 3,
        tip_force=-2e4 * np.sin(7 * time) ** 2,
        tip_moment=3e4 * np.sin(11 * time) ** 2,
        tip_axial_force=1e5 * np.sin(40 * time) ** 2,
        base_acceleration=4 * np.sin(17 * time) ** 2,
    )
    values = BOOM | {"root": root, "rayleigh_mass": 0.2, "rayleigh_stiffness": 2e-4}
    reduced, full = (
        mbdcore.run("sliding_beam", values | {"basis": basis}, input="in.csv", stop=2)
        for basis in ("energy", "full")
    )
    for name in ("tip_deflection", "shape", "tip_extension", "slider_force", "root_force", "work"):
        assert relative_error(reduced[name], full[name]) < 1e-3, name
    for result in (reduced, full):
        gained = result["energy"] - result["energy"][0] + result["dissipated_energy"]
        assert np.abs(gained - result["work"]).max() < 1e-4 * result["energy"].max()


@pytest.mark.parametrize("basis", ["energy", "full"])
@pytest.mark.parametrize("s", [0.5, 0.93, 1.5])
def test_statics_match_closed_forms(basis, s):
    a, close = LENGTH - s, {"rel": 2e-5, "abs": 1e-8}
    at = {"basis": basis, "slider_position": s}
    force = static(**at, tip_force=-10)
    assert force["tip_deflection"] == pytest.approx(
        -10 * a**2 * (4 * a + 3 * s) / 12 / BENDING, **close
    )
    assert force["slider_force"] == pytest.approx(10 * (1 + 1.5 * a / s), **close)
    assert force["root_force"] == pytest.approx(-15 * a / s, **close)
    assert force["root_moment"] == pytest.approx(-5 * a, rel=1e-4)
    assert force["bending_moment"] == pytest.approx(10 * a, **close)
    assert force["energy"] == pytest.approx(-5 * force["tip_deflection"], **close)
    moment = static(**at, tip_moment=3)
    assert moment["tip_deflection"] == pytest.approx(3 * a * (2 * a + s) / 4 / BENDING, **close)
    assert static(**at, tip_axial_force=1e3)["tip_extension"] == pytest.approx(2e3 / (210e9 * 4e-4))

    q = -LINE_MASS * 9.81
    hung = static(**at, root="pinned", gravity=5, base_acceleration=4.81, tip_mass=2)
    own = q * a * (3 * a**3 + 4 * a**2 * s - s**3) / 24
    assert hung["tip_deflection"] == pytest.approx(
        (own - 2 * 9.81 * a**2 * LENGTH / 3) / BENDING, **close
    )
    assert hung["slider_force"] == pytest.approx((-q * LENGTH / 2 + 2 * 9.81) * LENGTH / s, **close)
    assert hung["slider_force"] + hung["root_force"] == pytest.approx(-q * LENGTH + 2 * 9.81)
    assert hung["root_moment"] == 0


def test_time_integration_has_converged_at_a_step_of_a_millisecond():
    coarse, converged = reference_case(), reference_case({"max_step": 2e-5})
    assert relative_error(coarse["tip_deflection"], converged["tip_deflection"]) < 1e-5


def test_energy_follows_the_work_over_a_hundred_slider_cycles():
    result = reference_case(stop=200, output_interval=0.01, record=["energy", "work"])
    assert np.abs(result["energy"] - result["work"]).max() < 1e-4 * result["energy"].max()


@pytest.mark.parametrize("step", [1e-4, 1e-3, 5e-3])
def test_a_held_slider_causes_no_impulses(step):
    def slider_force(with_slopes):
        values = {"slider_position": 0.5, "tip_force": -10, "gravity": 9.81}
        beam, forces = Instance(configure(load_model("sliding_beam"), values)), []
        for t in np.arange(0, 1, step):
            now, later = 1 - 0.5 * np.cos(np.pi * np.array([t, t + step]))
            beam.set("slider_position", now, (later - now) / step if with_slopes else None)
            beam.step(step)
            forces.append(beam["slider_force"])
        return np.array(forces)

    held, ramped = slider_force(False), slider_force(True)
    assert np.abs(held - ramped).max() < 0.005 * np.abs(ramped).max()


def test_a_coarse_step_hides_no_peak():
    write_csv("in.csv", time=[0, 0.1, 0.1, 1], tip_force=[0, 0, -1, -1])
    coarse, fine = (mbdcore.run("sliding_beam", input="in.csv", step=h) for h in (0.5, 1e-4))
    assert coarse.final["peak_tip_deflection"] == pytest.approx(
        -fine["tip_deflection"].min(), rel=1e-3
    )
    assert coarse.final["peak_tip_deflection"] > 1.9 * 7 / 12 / BENDING


def test_a_slider_outside_the_range_is_an_error_that_names_it():
    with pytest.raises(
        MbdError, match=r"slider_position = 1\.6 m is outside the range of 0\.5 to 1\.5 m"
    ):
        static(slider_position=1.6)
    write_csv("in.csv", time=[0, 1], slider_position=[1, 0])
    with pytest.raises(MbdError, match=r"failed at t = 0\.50\d s: slider_position = 0\.49"):
        mbdcore.run("sliding_beam", input="in.csv")


def test_a_poor_basis_is_refused_with_the_modes_that_would_serve():
    poor = {"basis": "plain", "modes": 10}
    with pytest.raises(MbdError, match=r"modes = 10 is \d+\.\d+% wrong") as refusal:
        mbdcore.info("sliding_beam", poor)
    enough = int(re.search(r"modes = (\d+) would serve", str(refusal.value))[1])
    facts = mbdcore.info("sliding_beam", poor | {"modes": enough}).facts
    assert 0 < float(facts["Basis error in static compliance"].rstrip("%")) <= 1
    with pytest.raises(MbdError, match="wrong"):
        mbdcore.info("sliding_beam", poor | {"modes": enough - 1})
    assert (
        "10 bending"
        in mbdcore.info("sliding_beam", poor | {"basis_tolerance": 1}).facts["Coordinates"]
    )


def test_a_fine_mesh_gives_the_same_motion():
    assert relative_error(reference_case({"elements": 500})["tip_deflection"], ANCF_TIP) < 3e-4


COLUMN = {"length": 40, "area": 0.02, "second_moment": 1e-3, "slider_position": 20}


def beam_column(root, slider, force, tension, length=40.0, bending=2.1e8):
    """The tip's deflection and the largest moment, from EI w⁗ = N w″ on each side."""
    k = np.sqrt(complex(tension / bending))

    def row(side, x, order):
        line = [[1, x], [0, 1], [0, 0], [0, 0]][order]
        waves = [k**order * np.exp(k * (x - length)), (-k) ** order * np.exp(-k * x)]
        return np.roll([*line, *waves, 0, 0, 0, 0], 4 * side)

    rows = [row(0, 0, 0), row(0, 0, 2 if root == "pinned" else 1), row(0, slider, 0)]
    rows += [row(0, slider, order) - row(1, slider, order) for order in range(3)]
    rows += [row(1, length, 2), tension * row(1, length, 1) - bending * row(1, length, 3)]
    factors = np.linalg.solve(rows, force * np.eye(8)[-1])
    places = np.r_[slider, np.linspace(0, length, 801)]
    moments = [bending * row(int(x > slider), x, 2) @ factors for x in places]
    return (row(1, length, 0) @ factors).real, np.abs(moments).max()


def test_a_beam_column_has_the_closed_forms_figures():
    loads = {"root": "pinned", "tip_force": -42587, "tip_axial_force": -241524}
    final = static(**COLUMN, **loads)
    assert final["tip_deflection"] == pytest.approx(-1.633, abs=5e-4)
    assert final["peak_bending_moment"] == pytest.approx(1.246e6, abs=500)


@pytest.mark.parametrize("basis", ["energy", "full"])
@pytest.mark.parametrize(
    ("root", "slider", "tension"),
    [
        ("pinned", 20, -6.5e5),
        ("pinned", 29.7, -1e6),
        ("pinned", 11, 4e6),
        ("clamped", 26.3, -1e6),
        ("clamped", 14.1, 2e7),
    ],
)
def test_an_axial_force_softens_and_stiffens_as_beam_column_theory_says(
    basis, root, slider, tension
):
    values = {"basis": basis, "root": root, "slider_position": slider}
    final = static(**COLUMN | values, tip_force=-2e3, tip_axial_force=tension)
    deflection, moment = beam_column(root, slider, -2e3, tension)
    assert final["tip_deflection"] == pytest.approx(deflection, rel=1e-3)
    assert final["peak_bending_moment"] == pytest.approx(moment, rel=2e-3)
    assert final["slider_force"] + final["root_force"] == pytest.approx(2e3)


@pytest.mark.parametrize(
    ("values", "most"), [({"modes": 12}, 432), ({}, 1200), ({"basis": "full"}, 5000)]
)
def test_a_taut_beam_is_right_up_to_the_tension_that_is_refused(values, most):
    tension, taut = 0.999 * most * 2.1e8 / 40**2, COLUMN | values | {"tip_force": -2e3}
    for slider in (10, 16.5, 23.1, 30):
        final = static(**taut | {"slider_position": slider}, tip_axial_force=tension)
        moment = beam_column("clamped", slider, -2e3, tension)[1]
        assert final["peak_bending_moment"] == pytest.approx(moment, rel=0.03)
    with pytest.raises(MbdError, match="so taut"):
        static(**taut, tip_axial_force=1.01 * tension)


def test_a_pulsating_axial_force_excites_parametric_resonance():
    # With the slider at the tip, each sine of the simply supported beam obeys Mathieu's equation.
    euler, first = np.pi**2 * BENDING / 4, np.pi**2 / 4 * np.sqrt(BENDING / LINE_MASS)
    time, n = np.linspace(0, 0.6, 6001), np.array([1, 3, 5])
    write_csv("in.csv", time=time, tip_axial_force=0.5 * euler * np.sin(2 * first * time))
    values = {"root": "pinned", "slider_max": 1, "slider_position": 2, "gravity": 9.81}
    result = mbdcore.run("sliding_beam", values, input="in.csv", stop=0.6, step=1e-4)
    weight = -4 * 9.81 / (n * np.pi)

    def rates(t, y):
        stiffness = first**2 * (n**4 + 0.5 * n**2 * np.sin(2 * first * t))
        return np.r_[y[3:], weight - stiffness * y[:3]]

    start = np.r_[weight / (first**2 * n**4), 0, 0, 0]
    sines = solve_ivp(rates, (0, 0.6), start, "DOP853", time, rtol=1e-8, atol=1e-12).y[:3]
    middle = np.array([1, -1, 1]) @ sines
    assert middle.min() < 1.5 * middle[0]
    assert relative_error(result["shape"][:, 5], middle) < 5e-4


def test_the_run_fails_at_the_buckling_load_of_the_present_slider_position():
    pinned = COLUMN | {"root": "pinned"}
    assert static(**pinned, tip_axial_force=-7.1e5)["tip_deflection"] == 0
    with pytest.raises(MbdError, match=r"buckles.* 720000 N.* buckling load is 713\d{3}"):
        static(**pinned, tip_axial_force=-7.2e5)
    del pinned["slider_position"]
    write_csv("in.csv", time=[0, 1], slider_position=[25, 15])
    with pytest.raises(MbdError, match=r"t = 0\.(499|5)\d* s: The beam buckles"):
        mbdcore.run("sliding_beam", pinned | {"tip_axial_force": -713.2e3}, input="in.csv")
    write_csv("in.csv", time=[0, 0.1, 0.1, 1], tip_axial_force=[0, 0, -1e20, -1e20])
    with pytest.raises(MbdError, match="buckles"):
        mbdcore.run("sliding_beam", input="in.csv")


@pytest.mark.parametrize("basis", ["energy", "full"])
def test_the_run_fails_where_slopes_leave_linear_theory(basis):
    per_radian = BENDING / 0.75  # the tip's slope is F a (2a + s) / 4EI
    assert static(basis=basis, tip_force=0.24 * per_radian)["tip_deflection"] > 0
    with pytest.raises(MbdError, match=r"too far for linear theory: its slope is 0\.(26|25999)"):
        static(basis=basis, tip_force=0.26 * per_radian)
    write_csv("in.csv", time=[0, 0.1, 0.1, 1], tip_force=np.array([0, 0, 0.2, 0.2]) * per_radian)
    with pytest.raises(MbdError, match="too far"):  # it overshoots between two communication points
        mbdcore.run("sliding_beam", {"basis": basis}, input="in.csv", step=0.5)


def after_a_pulse(width, **values):
    """The final values, a tenth of a second after a triangular pulse that falls between steps."""
    time = [0, 0.0102, 0.0102 + width / 2, 0.0102 + width, 1]
    write_csv("in.csv", time=time, base_acceleration=[0, 0, 1000, 0, 0])
    return mbdcore.run("sliding_beam", values, input="in.csv", stop=0.1).final


def test_a_pulse_of_half_a_millisecond_has_its_peak_moment():
    assert after_a_pulse(5e-4, max_step=2e-6)["peak_bending_moment"] == pytest.approx(
        76.6, abs=0.05
    )
    default = after_a_pulse(5e-4)["peak_bending_moment"]
    assert default == pytest.approx(76.6, rel=5e-3)
    assert after_a_pulse(5e-4, max_step=1)["peak_bending_moment"] == default


@pytest.mark.parametrize("values", [{}, BOOM | {"slider_position": 7}], ids=["rod", "boom"])
def test_all_held_peaks_of_a_pulse_have_converged(values):
    default, converged = after_a_pulse(4e-3, **values), after_a_pulse(4e-3, **values, max_step=2e-6)
    for name in ("bending_moment", "root_moment", "tip_deflection", "slider_force", "root_force"):
        assert default[f"peak_{name}"] == pytest.approx(converged[f"peak_{name}"], rel=5e-3), name


def test_the_supports_held_peaks_are_those_of_a_fine_recording():
    fine = reference_case(step=1e-4, output_interval=1e-4)
    coarse = reference_case(output_interval=0.5).final
    for name in ("slider_force", "root_force", "root_moment"):
        assert coarse[f"peak_{name}"] == pytest.approx(np.abs(fine[name]).max(), rel=1e-3)


def test_the_peak_moment_is_found_between_the_stations():
    span, weight = 1.9, LINE_MASS * 9.81
    final = static(root="pinned", slider_max=1, slider_position=span, gravity=9.81)
    assert final["peak_bending_moment"] == pytest.approx(weight * (2 - 2 / span) ** 2 / 2, rel=1e-6)


def test_first_guesses_of_a_coupled_start_may_leave_the_theory(caplog):
    write(
        "spring.toml",
        """
        [components.beam]
        source = "sliding_beam"
        [[connections]]
        from = "beam.tip_deflection"
        to = "beam.tip_force"
        gain = "-1e5 N/m"
        offset = 3e3
        """,
    )
    start = mbdcore.run("spring.toml", stop=0).final["beam.tip_deflection"]
    assert start == pytest.approx(3e3 / (1e5 + 12 / 7 * BENDING), rel=1e-6)
    assert not caplog.records


def test_a_cap_on_the_steps_leaves_a_taut_beam_stable():
    values = {"tip_axial_force": 5e4, "step_cap": 1, "rayleigh_mass": 50}
    write_csv("in.csv", time=[0, 0.1, 1], tip_force=[0, -10, -10])
    final = mbdcore.run("sliding_beam", values, input="in.csv", step=0.1).final
    exact = beam_column("clamped", 1, -10, 5e4, LENGTH, BENDING)[0]
    assert final["tip_deflection"] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(("values", "step"), [({"youngs_modulus": 1e30}, 1e-3), ({}, 1e5)])
def test_absurdly_many_steps_are_an_error(values, step):
    with pytest.raises(MbdError, match="absurdly many internal steps"):
        mbdcore.run("sliding_beam", values, stop=10 * step, step=step)


def test_reading_outputs_changes_no_bit_as_the_slider_leaves_the_tip():
    variant = configure(load_model("sliding_beam"), {"slider_max": 1, "gravity": 9.81})
    results = []
    for reads in (False, True):
        beam = Instance(variant)
        for step in range(60):
            speed = -0.1 * (step >= 5)
            beam.set("slider_position", LENGTH + speed * 1e-4 * (step - 5), speed)
            beam.step(1e-4)
            if reads:
                assert beam["slider_location"] <= LENGTH
        results.append([beam["slider_force"], *beam["shape"]])
    assert results[0] == results[1]
