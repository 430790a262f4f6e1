"""What a description must meet before it is built. Each message names the element."""

import logging
import re

import numpy as np

from mbd_mechanism.description import CARRIER, GROUND, Body, Contact, Description, Joint, inertia_of
from mbdcore.errors import MbdError, unknown

MOST_ELEMENTS = 10_000
_logger = logging.getLogger("mbdcore.mechanism")

_ONE_FREEDOM_KEYS = (
    *("stiffness", "rest_position", "lower", "upper"),
    *("stop_stiffness", "stop_restitution", "friction", "mimic"),
)


def check_description(description: Description, strict_inertia: bool) -> None:
    elements, kinds = list(description.elements()), dict[str, str]()
    if len(elements) > MOST_ELEMENTS:
        raise MbdError(f"It has {len(elements)} elements, past the limit of {MOST_ELEMENTS}.")
    for kind, name, element in elements:
        if not re.fullmatch(r"[^\s\[\],]([^\[\],\n]*[^\s\[\],])?", name) or name in (
            CARRIER,
            GROUND,
        ):
            raise MbdError(f"A {kind} cannot be named '{name}': that is reserved, or has [ ] or ,")
        if kinds.setdefault(name, kind) != kind:
            raise MbdError(f"'{name}' names both a {kinds[name]} and a {kind}.")
        for key in ("parent", "child", "body", "from_body", "to_body", "against"):
            body = getattr(element, key, CARRIER)
            known = (
                body == CARRIER or body in description.bodies or (key, body) == ("against", GROUND)
            )
            if not known:
                raise unknown(
                    "body", body, [CARRIER, *description.bodies], f" in the {kind} '{name}'"
                )
        try:
            if isinstance(element, Body):
                _check_body(element)
            elif isinstance(element, Joint):
                _check_joint(element, name, description)
            elif isinstance(element, Contact):
                _check_contact(element, description)
        except MbdError as error:
            raise MbdError(f"The {kind} '{name}' {error}") from None
    _check_inertias(description, strict_inertia)
    for name, constraint in description.constraints.items():
        flat = np.linalg.norm(np.cross(constraint.axis, description.ground.normal)) < 1e-6
        if constraint.type == "rolling" and (flat or not constraint.radius):
            raise MbdError(f"The constraint '{name}' needs a radius, and a disc that is not flat.")


def _check_body(body: Body) -> None:
    if (body.start is None) != (body.to is None) or (body.start and body.start == body.to):
        raise MbdError("needs both from and to, at different places.")
    if body.mass and body.center is None and body.start is None:
        raise MbdError("has a mass, so it needs a center, or from and to.")
    if body.width and (body.radius or not body.start):
        raise MbdError("has a width, which needs from and to, and no radius.")


def inertia_slack(description: Description) -> float:
    """By how much a moment may be wrong and not matter. Real robots' files have such dummies."""
    return 1e-3 * max((np.abs(inertia_of(b)).max() for b in description.bodies.values()), default=0)


def _check_inertias(description: Description, strict: bool) -> None:
    slack, let_pass = inertia_slack(description), []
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


def _check_joint(joint: Joint, name: str, description: Description) -> None:
    if joint.parent == joint.child:
        raise MbdError(f"joins '{joint.child}' to itself.")
    needs = {
        "position": joint.type not in ("fixed", "prismatic", "planar", "free"),
        "axis": joint.type not in ("fixed", "spherical", "free"),
        "second_axis": joint.type == "universal",
    }
    for key, needed in needs.items():
        if needed and getattr(joint, key) is None:
            raise MbdError(f"is {joint.type}, so it needs the key {key}.")
    unused = [key for key in ("axis", "second_axis") if not needs[key]]
    unused += [] if joint.type in ("revolute", "prismatic") else _ONE_FREEDOM_KEYS
    unused += (
        [] if joint.type in ("revolute", "prismatic", "universal", "spherical") else ["damping"]
    )
    unused += ["initial_position", "initial_velocity"] if joint.type == "fixed" else []
    for key in unused:
        if getattr(joint, key) is not None and (joint.type, key) != ("planar", "second_axis"):
            raise MbdError(f"is {joint.type}, so it cannot have the key {key}.")
    if joint.axis and joint.second_axis and abs(np.dot(joint.axis, joint.second_axis)) > 0.999999:
        raise MbdError("has its axis and second_axis in line.")
    if joint.mimic:
        single = [n for n, j in description.joints.items() if j.type in ("revolute", "prismatic")]
        if joint.mimic.joint not in single or joint.mimic.joint == name:
            others = [other for other in single if other != name]
            raise MbdError(f"cannot mimic: {unknown('joint', joint.mimic.joint, others)}")


def _check_contact(contact: Contact, description: Description) -> None:
    body = description.bodies.get(contact.body, Body())
    if contact.against == contact.body:
        raise MbdError("is against its own body.")
    if contact.shape == "cylinder":
        start, to = contact.start or body.start, contact.to or body.to
        if not (start and to and start != to and (contact.radius or body.radius)):
            raise MbdError("needs from, to and a radius, of its own or its body's.")
        if contact.against != GROUND:
            raise MbdError("is a cylinder, which can touch only the ground.")
    elif contact.position is None or contact.start or contact.to:
        raise MbdError(f"is a {contact.shape}, so it needs a position, and no from or to.")
    elif bool(contact.radius) != (contact.shape == "sphere"):
        raise MbdError('needs a radius if it has shape = "sphere", and none otherwise.')
    given = [contact.other_position, contact.other_radius, contact.other_normal]
    if contact.against == GROUND and given != [None] * 3:
        raise MbdError("has keys for another body, but does not name it in against.")
    if contact.against != GROUND and (given[0] is None or given[1:].count(None) != 1):
        raise MbdError("needs other_position, and either other_radius or other_normal.")
