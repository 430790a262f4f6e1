"""Checks a description, and compiles it into arrays. Each message names the element."""

import logging
import re
from typing import Any

import numpy as np
from pydantic import Field, create_model

from mbdcore.errors import MbdError, unknown
from mbdcore.io.files import validated
from mbdcore.kernel.directory import arrays_of
from mbdcore.mechanics.contact.data import ROCKING
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.active_set import MANY_JOINT_ROWS, MOST_AXES
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.schema import CARRIER, GROUND, Description, inertia_of
from mbdcore.mechanics.multibody.elements import beam
from mbdcore.mechanics.multibody.elements.registry import ELEMENTS, elements_in_use

MOST_ELEMENTS = 10_000
MOST_CONSTRAINED = 500
"""Freedoms, and also constraint rows, of a mechanism with constraints, whose cost is cubic."""
MOST_CONTACTS = 128
"""Points that touch at the same time. As many joints with dry friction may come on top."""
MOST_DAMPERS = 500
"""Rows of stiff forces that are stepped implicitly. Any further ones stay explicit."""
MOST_DENSE_MODES = 80
"""Beyond this, `frozen_tangent` is the quicker."""
_JOINT_DAMPERS = 96

_logger = logging.getLogger("mbdcore.mechanism")
_TABLES: dict[str, Any] = {
    e.schema.table: (dict[str, e.schema], Field(default_factory=dict))  # type: ignore[name-defined]
    for e in ELEMENTS
    if e.schema
}
_Whole = create_model("Description", __base__=Description, **_TABLES)
_DECLARED = {
    array.name: array
    for element in ELEMENTS
    for array in (*arrays_of(element.model, "model"), *arrays_of(element.data, "data"))
}


def described(tables: dict[str, Any], strict_inertia: bool = True) -> Description:
    description = _with_parts(tables)
    elements, kinds = list(description.elements()), dict[str, str]()
    if len(elements) > MOST_ELEMENTS:
        raise MbdError(f"It has {len(elements)} elements, past the limit of {MOST_ELEMENTS}.")
    bodies = dict.fromkeys([CARRIER, *description.bodies])
    for name, entry in elements:
        kind, is_plain = entry.kind, re.fullmatch(r"[^\s\[\],]([^\[\],\n]*[^\s\[\],])?", name)
        if not is_plain or name in (CARRIER, GROUND):
            raise MbdError(f"A {kind} cannot be named '{name}': that is reserved, or has [ ] or ,")
        if kinds.setdefault(name, kind) != kind:
            raise MbdError(f"'{name}' names both a {kinds[name]} and a {kind}.")
        for key in ("parent", "child", "body", "from_body", "to_body", "against"):
            body = getattr(entry, key, CARRIER)
            if body not in bodies and (key, body) != ("against", GROUND):
                raise unknown("body", body, bodies, f" in the {kind} '{name}'")
        try:
            entry.check(name, description)
        except MbdError as error:
            raise MbdError(f"The {kind} '{name}' {error}") from None
    _check_inertias(description, strict_inertia)
    return description


def _with_parts(tables: dict[str, Any]) -> Description:
    description, parts = validated(_Whole, tables, "the mechanism"), dict[str, dict[str, Any]]()
    for name, entry in description.elements():
        try:
            for table, part, keys in entry.parts(name, description):
                if part in tables.get(table, ()):
                    raise MbdError(f"makes its own '{part}', which is among the {table} already.")
                parts.setdefault(table, dict(tables.get(table, ())))[part] = keys
        except MbdError as error:
            raise MbdError(f"The {entry.kind} '{name}' {error}") from None
    return validated(_Whole, tables | parts, "the mechanism") if parts else description


def _check_inertias(description: Description, strict: bool) -> None:
    slack, let_pass = description.inertia_slack(), []
    for name, body in description.bodies.items():
        moments = np.linalg.eigvalsh(inertia_of(body))
        excess = moments[2] - moments[0] - moments[1] if strict else 0.0
        listed = ", ".join(f"{moment:.4g}" for moment in moments)
        fault = f"The body '{name}' has an impossible inertia: of its principal moments ({listed})"
        if moments[0] < -slack:
            raise MbdError(f"{fault} one is negative.")
        if excess > slack:
            raise MbdError(
                f"{fault} one exceeds the sum of the others. To use it all the same, set "
                "inertia_check=positive."
            )
        if max(excess, -moments[0]) > 1e-3 * abs(moments[2]):
            let_pass.append(name)
    if let_pass:
        message = "The inertia of %s is impossible, but too small to matter. It is used as given."
        _logger.warning(message, ", ".join(let_pass))


def compiled(tables: dict[str, Any], strict_inertia: bool = True, first_status: int = 1) -> Builder:
    """`packed(builder.arrays())` then gives the `model` and `data` that the kernels take."""
    b = Builder(described(tables, strict_inertia), _DECLARED, strict_inertia, first_status)
    _add_carrier(b)
    # A beam's basis depends on what the other elements attach to it.
    for element in sorted(ELEMENTS, key=lambda element: element is beam.ELEMENT):
        element.add(b)
    freedoms, rows = len(b.rows["freedoms"]), b.sizes["rows"]
    if not freedoms:
        raise MbdError("The mechanism has no joint that moves.")
    if rows and max(rows, freedoms) > MOST_CONSTRAINED:
        raise MbdError(
            f"With constraints, the limit is {MOST_CONSTRAINED} freedoms and as many constraint "
            f"rows. This mechanism has {freedoms} and {rows}."
        )
    for freedom in b.rows["freedoms"]:
        b.state(**b.rows["states"][freedom["coordinate"]])
    _add_reactions(b)
    _mark_links(b)
    b.constants["elements"] = elements_in_use(b)
    message = f"More than the limit of {MOST_CONTACTS} contact points touch at once."
    b.constants["too_many_contacts"] = b.failure(message)
    rubbing = len(b.rows["frictions"])
    touching = min(len(b.rows["geometries"]) - rubbing, MOST_CONTACTS)
    b.sizes["contact_rows"] = touching and touching + min(rubbing, MOST_CONTACTS)
    if sum(row["kind"] >= k.STOP for row in b.rows["geometries"]) >= MANY_JOINT_ROWS:
        b.sizes["active_axes"] = min(ROCKING * b.sizes["contact_rows"], MOST_AXES)
    b.sizes["damper_rows"] = min(
        b.sizes["damper_rows"] + min(freedoms, _JOINT_DAMPERS), MOST_DAMPERS
    )
    if len(b.rows["modes"]) > MOST_DENSE_MODES and not rows:
        b.sizes["frozen_links"], b.sizes["frozen_modes"] = (
            len(b.rows["links"]),
            len(b.rows["modes"]),
        )
        b.sizes["frozen_columns"] = b.sizes["columns"]
    b.sizes["motion"] = 2 * freedoms
    b.constants["vibrates"] = b.sizes["vibrating"] > 0
    _add_equilibrium(b)
    b.sizes["reduced"] = freedoms if rows else 0
    b.sizes["composite_links"] = len(b.rows["links"]) if rows else 0
    b.sizes["lock_rows"] = min(b.sizes["reduced"], len(b.rows["geometries"] + b.rows["drives"]))
    b.sizes["tableau_columns"] = b.sizes["reduced"] + rows
    return b


def _add_carrier(b: Builder) -> None:
    for _ in range(k.FIRST_LINK):
        b.add("links")
    too_fast = b.too_fast("The carrier")
    for scale in [*[b.length] * 3, *[1.0] * 4, *[b.length] * 3, *[1.0] * 3, np.inf, np.inf]:
        b.state(scale, too_fast)
    row = b.add("settings")
    b.parameter("gravity", ("settings", row, "gravity"), b.description.gravity, "m/s^2", "Gravity")
    text = "Error of an internal step, in rad or per the mechanism's size"
    at = "settings", row, "tolerance"
    b.parameter("tolerance", at, 1e-9, "", text, minimum=1e-13, maximum=1e-2)
    text, at = "How far a contact's oscillation turns in a step", ("settings", row, "step_phase")
    b.parameter("step_phase", at, 0.02, "rad", text, minimum=1e-4, maximum=0.5)
    units = {"position": "m", "rotation": "rad", "velocity": "m/s", "angular_velocity": "rad/s"}
    for key, unit in units.items():
        what = "rotation vector" if key == "rotation" else key.replace("_", " ")
        text = f"The carrier's {what} at the start"
        b.parameter(f"carrier.initial_{key}", ("settings", row, key), None, unit, text)
    units = {"acceleration": "m/s^2", "angular_acceleration": "rad/s^2"}
    for key, unit in units.items():
        text = f"The carrier's {key.replace('_', ' ')}, which it integrates"
        b.rows["settings"][row][key] = b.input(f"carrier.{key}", [0.0] * 3, unit, text)
    for key, unit in (("position", "m"), ("orientation", ""), ("velocity", "m/s")):
        b.output(f"carrier.{key}", ("carrier_pose", 0, key), unit, f"The carrier's {key}")


def _mark_links(b: Builder) -> None:
    """Note what each link lacks, and which ones form chains."""
    links = b.rows["links"]
    for body in b.rows["bodies"]:
        links[body["link"]]["has_body"] = True
    for i in range(len(links) - 1, k.FIRST_LINK - 1, -1):
        link, parent = links[i], links[links[i]["parent"]]
        for key in ("axis", "offset"):
            along = np.flatnonzero(link.get(key, 0)).tolist() or [0]
            link[f"{key}_along"] = along[0] if len(along) == 1 else -1
        shifts = link.get("slides") or link.get("role") == k.ON_SECTION
        link["has_arm"] = bool(shifts or np.any(link.get("offset", 0)))
        link["follows_parent"] = link["parent"] == i - 1 >= k.FIRST_LINK
        link["is_last_child"], parent["is_leaf"] = "is_leaf" not in parent, False
        link.setdefault("is_leaf", True)
        if not link["follows_parent"]:
            parent["has_branches"] = True


def _add_equilibrium(b: Builder) -> None:
    freedoms, wanted = b.rows["freedoms"], b.description.equilibrium
    if len(freedoms) > MOST_CONSTRAINED:
        if wanted:
            raise MbdError(
                f"With equilibrium = true, the limit is {MOST_CONSTRAINED} freedoms. This "
                f"mechanism has {len(freedoms)}."
            )
        return
    b.sizes["balanced"] = len(freedoms)
    text = "Start at rest in static balance, under the initial inputs"
    b.parameter("equilibrium", ("settings", 0, "equilibrium"), wanted, "", text)
    reasons = {
        "runs_away": "keeps moving. Nothing holds it, so it falls, rolls or slides away",
        "topples": "tips over",
        "slips": "keeps slipping. Its brake or friction is too weak for the load",
    }
    failures: dict[str, dict[str, int]] = {}
    for freedom in freedoms:
        label = b.labels[b.rows["states"][freedom["coordinate"]]["too_fast"]]
        if label not in failures:
            start = f"There is no static equilibrium: t{label[1:]}"
            failures[label] = {key: b.failure(f"{start} {why}.") for key, why in reasons.items()}
        freedom |= failures[label]


def _add_reactions(b: Builder) -> None:
    last = b.add("joints", link=k.CARRIER, sign=-1, point_link=k.CARRIER)
    owners = [(arc.name, "of the parent on the child", "the joint") for arc in b.arcs]
    for row, (name, whose, where) in [
        *enumerate(owners),
        (last, (CARRIER, "on the carrier", "its origin")),
    ]:
        loads = ("force", "linear", "N", ""), ("torque", "angular", "N*m", f", about {where}")
        for key, part, unit, about in loads:
            text = f"{key.capitalize()} {whose}{about}"
            b.output(f"{name}.{key}", ("reactions", row, part), unit, text, feedthrough=True)
        for key, part, unit, _ in loads if b.rows["surfaces"] else ():
            key = "impulse" if key == "force" else "angular_impulse"
            text = f"{key.capitalize().replace('_', ' ')} {whose}, summed over the rigid impacts"
            b.output(f"{name}.{key}", ("impulses", row, part), f"{unit}*s", text)
        for key, *_ in loads if b.sizes["rows"] else ():
            text = f"False where redundant constraints leave the {key} open"
            b.output(f"{name}.{key}_is_unique", (f"{key}_is_unique", 3 * row, (3,)), "", text)
        for key, _, unit, _ in loads:
            text = f"Largest magnitude of the {key} so far, without rigid impacts"
            b.output(f"{name}.peak_{key}", ("peaks", row, key), unit, text)
