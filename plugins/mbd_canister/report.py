"""The canister's part of a report: its impacts, force history, energy ledger and animation."""

import numpy as np

from mbd_canister.load_views import has_history, load_views
from mbd_canister.outline import outline_solids
from mbd_canister.target_views import STRUCK, target_solids
from mbd_canister.variables import Ledger
from mbdcore.io.files import ReportSection
from mbdcore.kernel.jit import Floats
from mbdcore.mechanics.canister.rattling import rattling_caution
from mbdcore.mechanics.contact import impact_log as log
from mbdcore.model import fields_of
from mbdcore.model.views import (
    PlotView,
    Recording,
    Scene,
    Solid,
    TableView,
    Verdict,
    View,
    ledger_verdict,
)

STANDARD_GRAVITY = 9.80665
_ENERGIES = ("kinetic_energy", "potential_energy", "stored_energy", "dissipated_energy")


def views(run: Recording) -> list[View]:
    # The rows of contact_force are means, and can miss a pulse. The history has the force itself.
    needs_rows = run.final.get("peak_force") and not has_history(run.final)
    plots = [["contact_force", "peak_force"]] if needs_rows else []
    plots += [["sling_force"]] if run.final.get("peak_sling_force") else []
    shown: list[View] = [
        *ledger_verdict(run, _ENERGIES, ["carrier_work"]),
        *_rattling_verdict(run),
        ReportSection(plots=[*plots, ["clearance"], ["velocity"]]),
        PlotView("Energy ledger", "energy", list(fields_of(Ledger))),
    ]
    if "impacts" in run.final and run.final["impact_count"]:
        shown.append(_impact_table(run))
    if {"position", "axis", "roll_angle"} <= set(run.history):
        shown.append(_scene(run))
    return shown + load_views(run)


def _rattling_verdict(run: Recording) -> list[Verdict]:
    caution = rattling_caution(
        run.final.get("contents_mass", 0),
        run.final.get("contents_restitution", -1),
        run.final.get("restitution", 1),
    )
    return [Verdict("Contents", caution)] if caution else []


def _impact_table(run: Recording) -> TableView:
    table, count = run.final["impacts"], int(run.final["impact_count"])
    rows = table[: min(count, len(table))]
    rows = rows[np.argsort(rows[:, log.TIME], kind="stable")]
    columns: dict[str, list[float | str]] = {
        "Time (s)": rows[:, log.TIME].tolist(),
        "End": [STRUCK[int(label)] for label in rows[:, log.LABEL]],
        "Point x, y, z (m)": [
            ", ".join(f"{x:z.3f}" for x in row[log.X : log.Z + 1]) for row in rows
        ],
        "Speed (m/s)": rows[:, log.SPEED].tolist(),
        "Impulse (kN s)": (rows[:, log.IMPULSE] / 1e3).tolist(),
    }
    if not run.final["rigid_contact"]:
        columns["Duration (ms)"] = (rows[:, log.DURATION] * 1e3).tolist()
        columns["Peak force (MN)"] = (rows[:, log.PEAK_FORCE] / 1e6).tolist()
        columns["Peak deceleration (g)"] = (
            rows[:, log.PEAK_ACCELERATION] / STANDARD_GRAVITY
        ).tolist()
    columns["Energy absorbed (kJ)"] = (rows[:, log.ENERGY] / 1e3).tolist()
    title = "Impacts" if count <= len(table) else f"The {len(table)} fastest of {count} impacts"
    return TableView(title, columns)


def _scene(run: Recording) -> Scene:
    axis, final, center = run.history["axis"], run.final, run.history["position"]
    solids = outline_solids(final, center, axis, _radial(axis, run.history["roll_angle"]))
    if {"sling_force", "attached"} <= set(run.history):
        # The hook is an input, so it is found from the pull. A slack sling is not drawn.
        pull, lug = run.history["sling_force"], center + final["sling_offset"] * axis
        tension = np.linalg.norm(pull, axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            hook = lug - pull / tension * (
                final["sling_length"] + tension / final["sling_stiffness"]
            )
        solids.append(Solid("sling", np.stack([lug, hook], axis=1), colour="#2b3138"))
    solids += target_solids(run)
    slope = final["ground_slope"]
    return Scene(solids, [(np.zeros(3), np.array([np.sin(slope), 0.0, np.cos(slope)]))])


def _radial(axis: Floats, roll: Floats) -> Floats:
    """Carrying one radial direction along without twisting it makes `roll` the only spin shown."""
    radial = np.empty_like(axis)
    direction = np.eye(3)[np.argmin(np.abs(axis[0]))]
    for i, current in enumerate(axis):
        direction = np.cross(np.cross(current, direction), current)
        radial[i] = direction = direction / max(np.linalg.norm(direction), 1e-12)
    angle = roll[:, None]
    return np.asarray(np.cos(angle) * radial + np.sin(angle) * np.cross(axis, radial))
