"""Flexible beams and telescopes against closed forms and geometrically exact models."""

import numpy as np
import pytest
from scipy.optimize import brentq

import mbdcore
from mbd_mechanism import Mechanism
from mbdcore.errors import MbdError
from mbdcore.mechanics.multibody import compiler
from support.mechanisms import ledger, run

E, DENSITY, AREA, UP, SIDE, LENGTH, G = 2.1e11, 7850, 2e-3, 3e-6, 2e-6, 4.0, 9.81
STEEL = {"youngs_modulus": E, "density": DENSITY}
BAR = STEEL | {"area": AREA, "second_moment": [UP, SIDE]}
WEIGHT = DENSITY * AREA * G


def cantilever(beam=BAR, gravity=(0, 0, 0), equilibrium=True, root=0.0):
    m = Mechanism(gravity=gravity, equilibrium=equilibrium)
    m.body("bar", from_=[0, 0, 0], to=[LENGTH, 0, 0], beam=beam)
    m.joint("root", type="fixed", child="bar", position=[root, 0, 0])
    return m.point("tip", body="bar", position=[LENGTH, 0, 0])


def boom(**driven):
    m = Mechanism(equilibrium=True).body("sleeve", mass=500, from_=[0, 0, 0], to=[6, 0, 0])
    beam = STEEL | {"area": 7.7e-3, "second_moment": 1e-4}
    m.body("boom", from_=[0, 0, 0], to=[8, 0, 0], beam=beam).body(
        "load", mass=1000, center=[8, 0, 0]
    )
    m.joint(
        "luff", type="revolute", child="sleeve", position=[0, 0, 0], axis=[0, -1, 0], driven=True
    )
    pads = {"position": [6, 0, 0], "lower": 0, "upper": 4, **(driven or {"driven": True})}
    m.joint("extend", type="telescope", parent="sleeve", child="boom", **pads)
    m.joint("hook", type="fixed", parent="boom", child="load", position=[8, 0, 0])
    return m.point("tip", body="boom", position=[8, 0, 0])


def targets(t, **joints):
    """An input file, from each joint's position, velocity and acceleration."""
    keys = ("position", "velocity", "acceleration")
    header = ["time", *(f"{joint}.target_{key}" for joint in joints for key in keys)]
    table = np.column_stack([t, *(part for parts in joints.values() for part in parts)])
    np.savetxt("targets.csv", table, delimiter=",", header=",".join(header), comments="")
    return "targets.csv"


def vector(values, name):
    return np.array([values[f"{name}[{i}]"] for i in (1, 2, 3)])


def frequency(result, name):
    """From the zero crossings."""
    t, x = result["time"], result[name]
    i = np.flatnonzero(x[:-1] * x[1:] < 0)
    crossings = t[i] - x[i] * (t[i + 1] - t[i]) / (x[i + 1] - x[i])
    return np.pi / np.polyfit(np.arange(len(i)), crossings, 1)[0]


def test_the_spin_up_beam_is_stiffened_by_its_spin():
    m = Mechanism(gravity=[0, 0, 0])
    beam = {"youngs_modulus": 2.8e7, "density": 1.2, "area": 1, "second_moment": 5e-4}
    m.body("bar", from_=[0, 0, 0], to=[10, 0, 0], beam=beam).point(
        "tip", body="bar", position=[10, 0, 0]
    )
    m.joint("hub", type="revolute", child="bar", position=[0, 0, 0], axis=[0, 0, 1], driven=True)
    t, rate = np.linspace(0, 15, 3001), 2 * np.pi / 15
    angle = t**2 / 2 + (np.cos(rate * t) - 1) / rate**2
    hub = 0.4 * np.array([angle, t - np.sin(rate * t) / rate, 1 - np.cos(rate * t)])
    result = run(m, input=targets(t, hub=hub), stop=15, step=5e-3)
    (x, y, _), angle = vector(result, "tip.position"), result["hub.position"]
    lag = x * np.sin(angle) - y * np.cos(angle)
    assert (lag.max(), result["time"][lag.argmax()]) == pytest.approx((0.5738, 6.76), rel=1e-2)
    assert abs(lag[-1]) < 0.01


@pytest.mark.parametrize("root", [0.0, 1.3])
def test_a_cantilever_bends_stretches_and_twists_as_in_the_tables(root):
    m = cantilever(BAR | {"torsion_constant": 1e-6, "shear_modulus": "80 GPa"}, root=root)
    m.body("flange").joint(
        "weld", type="fixed", parent="bar", child="flange", position=[LENGTH, 0, 0]
    )
    free = LENGTH - root
    for axis, compliance in enumerate([free / AREA, free**3 / 3 / SIDE, free**3 / 3 / UP]):
        final = run(m, {f"tip.force[{axis + 1}]": 10}, stop=0).final
        moved = vector(final, "tip.position")[axis] - LENGTH * (axis == 0)
        assert moved == pytest.approx(10 * compliance / E, rel=2e-3 if axis == 0 else 1e-5)
    for axis, stiffness in enumerate([80e9 * 1e-6, E * UP, E * SIDE]):
        final = run(m, {f"flange.torque[{axis + 1}]": 10}, stop=0).final
        turn = 2 * final[f"flange.orientation[{axis + 2}]"]
        assert turn == pytest.approx(10 * free / stiffness, rel=2e-3 if axis == 0 else 1e-5)


def test_weight_bends_and_stresses_a_tube():
    outer, inner = 0.05, 0.045
    moment, area = np.pi / 4 * (outer**4 - inner**4), np.pi * (outer**2 - inner**2)
    tube, load = STEEL | {"tube": {"diameter": "100 mm", "wall": "5 mm"}}, DENSITY * area * G
    final = run(cantilever(tube, (0, 0, -G)), stop=0.01).final
    assert final["tip.position[3]"] == pytest.approx(-load * LENGTH**4 / (8 * E * moment), rel=1e-4)
    assert final["bar.peak_moment"] == pytest.approx(load * LENGTH**2 / 2, rel=1e-4)
    assert final["bar.stress"] == pytest.approx(load * LENGTH**2 / 2 * outer / moment, rel=1e-4)


def test_a_tip_mass_vibrates_at_its_frequency_and_is_damped():
    mass = DENSITY * AREA * LENGTH
    m = cantilever(BAR | {"damping": "1 ms"}, (0, -1, 0), equilibrium=False)
    m.body("load", mass=mass, center=[LENGTH, 0, 0]).joint(
        "weld", type="fixed", parent="bar", child="load"
    )
    root = brentq(
        lambda k: (
            1 + np.cos(k) * np.cosh(k) + k * (np.cos(k) * np.sinh(k) - np.sin(k) * np.cosh(k))
        ),
        1,
        2,
    )
    natural = root**2 * np.sqrt(E * SIDE / (mass * LENGTH**3))
    result = run(m, stop=3, step=1e-3)
    assert frequency(result, "tip.velocity[2]") == pytest.approx(natural, rel=5e-4)
    speed, half = np.abs(result["tip.velocity[2]"]), round(1e3 * np.pi / natural)
    decay = np.log(speed[3 * half : 4 * half].max() / speed[11 * half : 12 * half].max())
    assert decay == pytest.approx(0.5e-3 * natural * 8 * np.pi, rel=1e-2)
    assert np.ptp(ledger(result)) < 1e-3 * result["kinetic_energy"].max()


def pinned_at_both_ends(gravity, equilibrium):
    """A loop: the far end is hinged to a slider."""
    m = Mechanism(gravity=gravity, equilibrium=equilibrium).body(
        "shoe", mass=1, center=[LENGTH, 0, 0]
    )
    m.body("bar", from_=[0, 0, 0], to=[LENGTH, 0, 0], beam=BAR | {"damping": 1e-4})
    m.joint("near", type="revolute", child="bar", position=[0, 0, 0], axis=[0, 1, 0])
    m.joint(
        "far", type="revolute", parent="shoe", child="bar", position=[LENGTH, 0, 0], axis=[0, 1, 0]
    )
    m.joint("guide", type="prismatic", child="shoe", axis=[-1, 0, 0])
    return m.point("middle", body="bar", position=[LENGTH / 2, 0, 0])


def test_a_beam_in_a_loop_sags_and_vibrates_and_a_thrust_softens_it():
    euler, sag = np.pi**2 * E * UP / LENGTH**2, 5 * WEIGHT * LENGTH**4 / (384 * E * UP)
    final = run(pinned_at_both_ends([0, 0, -G], True), {"guide.effort": euler / 2}, stop=0).final
    u = np.pi / 2 * np.sqrt(0.5)
    assert -final["middle.position[3]"] == pytest.approx(
        sag * 2.4 * (2 / np.cos(u) - 2 - u * u) / u**4, rel=3e-3
    )
    assert final["bar.moment"] == pytest.approx(
        WEIGHT * LENGTH**2 / 4 * (1 / np.cos(u) - 1) / u**2, rel=3e-3
    )
    result = run(pinned_at_both_ends([0, 0, -G], False), stop=0.5, step=5e-4)
    natural = np.pi**2 * np.sqrt(E * UP / (DENSITY * AREA * LENGTH**4))
    assert frequency(result, "middle.velocity[3]") == pytest.approx(natural, rel=2e-3)


@pytest.mark.parametrize("equilibrium", [True, False])
def test_a_straight_column_fails_from_its_euler_load_on(equilibrium):
    euler = np.pi**2 * E / LENGTH**2
    for m, name, critical in (
        (
            cantilever(BAR | {"damping": 1e-4}, equilibrium=equilibrium),
            "tip.force[1]",
            -euler * SIDE / 4,
        ),
        (pinned_at_both_ends([0, 0, 0], equilibrium), "guide.effort", euler * UP),
    ):
        run(m, {name: 0.98 * critical}, stop=1)
        with pytest.raises(MbdError, match="beam 'bar' buckles"):
            run(m, {name: 1.02 * critical}, stop=1)


def test_a_column_that_rings_under_its_sudden_weight_buckles_at_greenhills_load():
    critical, m = 7.837 * E * SIDE / (DENSITY * AREA * LENGTH**3), cantilever(equilibrium=False)
    run(m, {"gravity[1]": -0.97 * critical}, stop=0.6)
    with pytest.raises(MbdError, match="beam 'bar' buckles"):
        run(m, {"gravity[1]": -1.03 * critical}, stop=0.6)


def test_guys_hold_a_hinged_mast_up_to_the_euler_load_of_two_pins():
    m = Mechanism(gravity=[0, 0, 0]).point("top", body="bar", position=[0, 0, LENGTH])
    m.body("bar", from_=[0, 0, 0], to=[0, 0, LENGTH], beam=BAR)
    m.joint("foot", type="revolute", child="bar", position=[0, 0, 0], axis=[0, 1, 0])
    for name, anchor in (("x", [50, 0, LENGTH]), ("y", [0, 50, LENGTH])):
        m.spring(name, from_=anchor, to_body="bar", to=[0, 0, LENGTH], stiffness=1e7)
    euler = np.pi**2 * E * UP / LENGTH**2
    run(m, {"top.force[3]": -0.9 * euler}, stop=0.6)
    with pytest.raises(MbdError, match=r"beam 'bar' (has )?buckle"):
        run(m, {"top.force[3]": -1.1 * euler}, stop=0.6)


def test_a_chain_of_beams_follows_the_elastica():
    m, parent = Mechanism(equilibrium=True, gravity=[0, 0, 0]), "carrier"
    for i, x in enumerate(np.arange(0, LENGTH, 0.5)):
        m.body(f"bar{i}", from_=[x, 0, 0], to=[x + 0.5, 0, 0], beam=BAR)
        m.joint(f"weld{i}", type="fixed", parent=parent, child=f"bar{i}", position=[x, 0, 0])
        parent = f"bar{i}"
    m.point("tip", body=parent, position=[LENGTH, 0, 0])
    final = run(m, {"tip.force[2]": E * SIDE / LENGTH**2}, stop=0).final
    assert final["tip.position[2]"] == pytest.approx(0.30172 * LENGTH, rel=3e-3)


@pytest.mark.parametrize(
    ("beam", "force", "message"),
    [
        (BAR, {"tip.force[2]": 2e4}, "slope of over"),
        (BAR, {"tip.force[1]": 1e7}, "stretches by over"),
        (BAR, {"tip.force[1]": 4e6}, "too taut"),
        (
            STEEL | {"box": {"width": 0.01, "height": 0.2}},
            {"tip.force[3]": 900},
            "twisting sideways",
        ),
    ],
)
def test_a_beam_that_leaves_its_theory_fails_by_name(beam, force, message):
    with pytest.raises(MbdError, match=f"beam 'bar' .*{message}"):
        run(cantilever(beam), force, stop=0.01)


def test_pads_carry_the_statics_of_a_stage_in_a_flexible_parent():
    m, force, out = cantilever(), 50, 1.2
    m.body("stage", from_=[1, 0, 0], to=[5, 0, 0], beam=BAR).point(
        "end", body="stage", position=[5, 0, 0]
    )
    m.joint(
        "out",
        type="telescope",
        parent="bar",
        child="stage",
        position=[4, 0, 0],
        lower=0,
        upper=2,
        driven=True,
    )
    final = run(m, {"out.target_position": out, "end.force[3]": force}, stop=0).final
    rear, overlap, overhang = 1 + out, 3 - out, 1 + out
    assert final["out.front_pad_force"] == pytest.approx(force * 4 / overlap, rel=1e-4)
    assert final["out.rear_pad_force"] == pytest.approx(force * overhang / overlap, rel=1e-4)
    assert final["stage.moment"] == pytest.approx(force * overhang, rel=1e-4)
    assert final["bar.moment"] == pytest.approx(force * (5 + out), rel=1e-4)
    # Castigliano: the squared moments of a unit force, along the stage and then the parent.
    squares = overhang**2 * 4 / 3 + 4**2 * overlap / 3 + ((4 + rear) ** 3 - 4**3) / 3
    assert final["end.position[3]"] == pytest.approx(force * squares / (E * UP), rel=1e-3)


def test_a_free_telescope_is_held_by_friction_and_slides_onto_its_stop():
    m = boom(initial_position=1, friction={"coulomb_force": "8 kN"})
    m.tables["equilibrium"], m.tables["bodies"]["boom"]["beam"]["damping"] = False, 1e-3
    values = {"luff.target_position": -0.4}
    assert run(m, values, stop=0.3).final["extend.position"] == pytest.approx(1, abs=1e-4)
    result = run(m, values | {"extend.friction_scale": 0.2}, stop=2)
    pull = G * np.sin(0.4) - 1600 / (1000 + DENSITY * 7.7e-3 * 8)
    assert np.interp(1, result["time"], result["extend.position"]) == pytest.approx(
        1 + pull / 2, rel=2e-2
    )
    assert result["extend.position"].max() == pytest.approx(4, abs=1e-6)
    assert np.ptp(ledger(result)) < 1e-3 * np.ptp(result["energy"])


def test_a_spring_and_a_contact_prop_a_cantilever():
    sprung = cantilever(gravity=(0, 0, -G))
    stiffness = 3 * E * UP / LENGTH**3
    sprung.spring(
        "prop", from_=[LENGTH, 0, 1], to_body="bar", to=[LENGTH, 0, 0], stiffness=stiffness
    )
    assert run(sprung, stop=0).final["prop.force"] == pytest.approx(
        3 * WEIGHT * LENGTH / 16, rel=1e-3
    )
    resting = cantilever(BAR | {"damping": 1e-3}, (0, 0, -G), equilibrium=False)
    resting.contact("foot", body="bar", position=[LENGTH, 0, 0], friction=0)
    final = run(resting, stop=1).final
    assert final["foot.force"] == pytest.approx(3 * WEIGHT * LENGTH / 8, rel=2e-3)
    assert final["bar.moment"] == pytest.approx(WEIGHT * LENGTH**2 / 8, rel=5e-3)


@pytest.mark.parametrize(("damping", "gap"), [(1e-3, 0), (0, 0), (1e-4, 2e-3)])
def test_the_ledger_closes_for_a_beam_that_falls_on_a_rigid_prop(damping, gap):
    root, tip = [0, 0, gap], [LENGTH, 0, gap]
    m = Mechanism().body("bar", from_=root, to=tip, beam=BAR | {"damping": damping})
    m.joint("root", type="fixed", child="bar", position=root)
    result = run(m.contact("foot", body="bar", position=tip, friction=0), stop=1)
    assert result.final["foot.peak_force"] > 3 * WEIGHT * LENGTH / 8
    assert np.ptp(ledger(result)) < 1e-3 * np.ptp(result["potential_energy"])


def test_a_telescope_past_its_described_travel_fails_by_name():
    with pytest.raises(MbdError, match="telescope 'extend' has left its travel, from 0 to 4 m"):
        run(boom(), {"extend.upper": 5, "extend.target_position": 4.5}, stop=0.01)


def test_the_frozen_tangent_steps_as_the_dense_one_does(monkeypatch):
    """With a locked joint, a damped one, a ball joint, and a spring, whose rows stay dense."""
    m = boom().body("weight", mass=200, center=[8.3, 0.2, -1], inertia=10)
    m.joint("lug", type="spherical", parent="load", child="weight", position=[8, 0, 0], damping=50)
    ends = {"from_": [8, 1, 3], "to_body": "boom", "to": [7, 0, 0]}
    m.spring("stay", **ends, stiffness=1e7, damping=1e3)
    results = []
    for most in (1000, 0):
        monkeypatch.setattr(compiler, "MOST_DENSE_MODES", most)
        file = m.save("mechanism.toml")
        file.write_text(f'description = "Up to {most} dense modes"\n{file.read_text()}')
        results.append(mbdcore.run(file, {"equilibrium": False}, stop=0.3, step=1e-3))
    dense, frozen = results
    assert not np.array_equal(dense["tip.position"], frozen["tip.position"])
    for name in ("tip.position", "lug.velocity", "stay.force", "dissipated_energy"):
        extent = np.ptp(dense[name], axis=0).max()
        assert frozen[name] == pytest.approx(dense[name], abs=1e-3 * extent), name
