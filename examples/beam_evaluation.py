"""The published evaluation of a sliding beam's global basis, redone on our own beam.

Run it with `python beam_evaluation.py`, which writes beam_evaluation.html. The comparison with an
ANCF model needs `pip install exudyn`. The paper's beam data were not at hand, so the beam is ours:
steel, 2 m, 20 x 20 mm, clamped, with its slider running from 0.5 to 1.5 m under a tip force.
"""

import importlib.util
import tempfile
import time
from pathlib import Path

import numpy as np
from plotly.subplots import make_subplots

import mbdcore

STEP = 1e-4
SNAPSHOTS, SNAPSHOT_MODES, BUDGET = (2, 3, 4, 5, 7, 9, 13), (2, 3, 4, 6, 8, 10), 20
MODES = (8, 10, 12, 16, 20)


def simulate(step=STEP, record=("shape", "energy"), **structure):
    """One second of the case. Poor bases are wanted here, so none is refused."""
    t = np.linspace(0, 1, round(1 / step) + 1)
    inputs = np.column_stack([t, 1 - 0.5 * np.cos(np.pi * t), (np.cos(16 * np.pi * t) - 1) / 2])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "inputs.csv")
        np.savetxt(file, inputs, delimiter=",", header="time,slider_position,tip_force")
        values = {"basis_tolerance": 1e9, "max_step": step} | structure
        return mbdcore.run(
            "sliding_beam", values, input=file, step=step, output_interval=1e-3, record=record
        )


def percent_errors(result, reference):
    """Of the whole beam and of its tip."""
    miss, shape = result["shape"] - reference["shape"], reference["shape"]
    return [100 * np.linalg.norm(miss[:, at]) / np.linalg.norm(shape[:, at]) for at in (..., -1)]


def ancf_model():
    """Exudyn's model of the same case. Its functions of time are compiled, not called back."""
    import exudyn
    from exudyn import itemInterface as item
    from exudyn.advancedUtilities import CreateSymbolicUserFunction
    from exudyn.beams import GenerateBeamElementsAlongLine, GenerateSlidingJoint

    container, cos = exudyn.SystemContainer(), exudyn.symbolic.cos
    system = container.AddSystem()
    element = item.ObjectANCFCable2D(
        massPerLength=7850 * 4e-4, bendingStiffness=210e9 * 0.02**4 / 12, axialStiffness=8.4e7
    )
    beam = GenerateBeamElementsAlongLine(
        system, [0, 0, 0], [2, 0, 0], 50, element, groundConstraintsStart=[1, 1, 0, 1]
    )
    nodes, elements = beam["nodes"], beam["elements"]

    def travel(mbs, t, number, offset):
        return 0.5 - 0.5 * cos(np.pi * t)

    def force(mbs, t, load):
        return 0.5 * cos(16 * np.pi * t) - 0.5

    def coordinate(node, index):
        return system.AddMarker(item.MarkerNodeCoordinate(nodeNumber=node, coordinate=index))

    offset, load = (
        CreateSymbolicUserFunction(system, function, name, itemTypeName=kind)
        for function, name, kind in (
            (travel, "offsetUserFunction", "ObjectConnectorCoordinate"),
            (force, "loadUserFunction", "LoadCoordinate"),
        )
    )
    ground = coordinate(system.AddNode(item.NodePointGround()), 0)
    slider = system.AddNode(item.NodePoint2D(referenceCoordinates=[0.5, 0]))
    system.AddObject(item.ObjectMassPoint2D(nodeNumber=slider, mass=1e-3))
    for index, function in enumerate((offset, 0)):
        markers = [ground, coordinate(slider, index)]
        system.AddObject(
            item.ObjectConnectorCoordinate(markerNumbers=markers, offsetUserFunction=function)
        )
    marker = system.AddMarker(item.MarkerNodePosition(nodeNumber=slider))
    joint = GenerateSlidingJoint(system, elements, marker, 12, 0.5)[0]
    system.SetObjectParameter(joint, "useClassicalFormulation", False)
    tip = coordinate(nodes[-1], 1)
    system.AddLoad(item.LoadCoordinate(markerNumber=tip, loadUserFunction=load))
    return system, nodes, (container, offset, load)


def simulate_ancf(step=STEP, with_energy=True):
    """The tip's deflection and the energy at each millisecond, and the solver's wall time."""
    import exudyn
    from exudyn import itemInterface as item

    system, nodes, _keep_alive = ancf_model()
    kinds = exudyn.OutputVariableType
    sensors = [
        [
            system.AddSensor(
                item.SensorNode(nodeNumber=n, outputVariableType=k, storeInternal=True)
            )
            for n in (nodes if with_energy else nodes[-1:])
        ]
        for k in (kinds.Coordinates, kinds.Coordinates_t)
    ]
    system.Assemble()
    settings = exudyn.SimulationSettings()
    settings.timeIntegration.numberOfSteps = round(1 / step)
    settings.timeIntegration.newton.absoluteTolerance = 1e-5
    settings.linearSolver.solverType = exudyn.LinearSolverType.EigenSparse
    settings.solution.file.write = False
    settings.solution.sensors.writePeriod = 1e-3
    began = time.perf_counter()
    system.SolveDynamic(settings)
    seconds = time.perf_counter() - began
    # Each node has time, x, y, x' and y'. Deflections are small, so y and y' hold the energy.
    shape, rate = (
        np.hstack([system.GetSensorStoredData(sensor)[:, [2, 4]] for sensor in row])
        for row in sensors
    )
    return shape[:, -2], bending_energy(shape, rate) if with_energy else None, seconds


def bending_energy(shape, rate):
    from scipy.interpolate import CubicHermiteSpline

    points, weights = np.polynomial.legendre.leggauss(4)
    nodes = np.linspace(0, 2, 51)
    x, weights = (nodes[:-1, None] + 0.02 * (points + 1)).ravel(), np.tile(0.02 * weights, 50)
    curvature = CubicHermiteSpline(nodes, shape[:, ::2], shape[:, 1::2], axis=1)(x, 2)
    speed = CubicHermiteSpline(nodes, rate[:, ::2], rate[:, 1::2], axis=1)(x)
    return 0.5 * (210e9 * 0.02**4 / 12 * curvature**2 + 7850 * 4e-4 * speed**2) @ weights


def budget_errors(full):
    """The plain basis's beam error with a fixed number of vectors, over how they were found."""
    errors = np.full((len(SNAPSHOT_MODES), len(SNAPSHOTS)), np.nan)
    for row, modes in enumerate(SNAPSHOT_MODES):
        for column, snapshots in enumerate(SNAPSHOTS):
            if modes * snapshots >= BUDGET:
                structure = {"snapshots": snapshots, "snapshot_modes": modes, "modes": BUDGET}
                result = simulate(basis="plain", **structure)
                errors[row, column] = percent_errors(result, full)[0]
    return errors


def main():
    titles = (f"Beam error (%) of {BUDGET} plain vectors", "Error", "Energy", "Time for 1 s")
    figure = make_subplots(2, 2, subplot_titles=titles)
    full, reduced = simulate(basis="full"), simulate()
    errors = budget_errors(full)
    figure.add_heatmap(
        z=np.log10(errors),
        x=list(map(str, SNAPSHOTS)),
        y=list(map(str, SNAPSHOT_MODES)),
        text=[["" if np.isnan(error) else f"{error:.2g}" for error in row] for row in errors],
        texttemplate="%{text}",
        showscale=False,
    )
    for basis in ("plain", "energy"):
        pairs = [percent_errors(simulate(basis=basis, modes=modes), full) for modes in MODES]
        for part, values in zip(("beam", "tip"), np.transpose(pairs), strict=True):
            figure.add_scatter(x=MODES, y=values, name=f"{basis}, {part}", row=1, col=2)
            print(f"{basis} basis, {part} error (%) with {MODES} modes: {values.round(4)}")
    energies = {"reduced": reduced["energy"], "full": full["energy"]}
    seconds = {"reduced": reduced.summary.wall_time, "full": full.summary.wall_time}
    if importlib.util.find_spec("exudyn"):
        _, energies["ANCF"], seconds["ANCF"] = simulate_ancf()
        miss = np.linalg.norm(energies["ANCF"] - energies["reduced"])
        print(f"Energy against ANCF: {miss / np.linalg.norm(energies['ANCF']):.3%}")
    else:
        print("Exudyn is not installed, so the ANCF model is left out.")
    for name, energy in energies.items():
        figure.add_scatter(x=full["time"], y=energy, name=name, row=2, col=1)
    figure.add_bar(x=list(seconds), y=list(seconds.values()), showlegend=False, row=2, col=2)
    labels = [("snapshots", "modes per snapshot"), ("modes", "error (%)")]
    labels += [("time (s)", "energy (J)"), ("model", "wall time (s)")]
    for (row, column), (x, y) in zip(np.ndindex(2, 2), labels, strict=True):
        figure.update_xaxes(title=x, row=row + 1, col=column + 1)
        figure.update_yaxes(title=y, type="log" if column else None, row=row + 1, col=column + 1)
    figure.write_html("beam_evaluation.html", config={"showSendToCloud": False})
    print("Wrote beam_evaluation.html")


if __name__ == "__main__":
    main()
