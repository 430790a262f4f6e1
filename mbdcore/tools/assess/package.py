"""The package under assessment: its recipe, and the loads that it has."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mbdcore.errors import MbdError
from mbdcore.mechanics.canister.rattling import rattling_caution
from mbdcore.model import Variant
from mbdcore.targets.recipes import Target, is_model, load_variant, locate

ENDS = ("nose", "tail")
_MODEL = "canister_drop"
_SET_BY_DROPS = (
    *("drop_height", "tilt", "tail_first", "heading", "initial_", "equilibrium", "step_cap"),
    *("sling_", "hook_", "release", "ground_slope", "ledge_"),
    *("bar_diameter", "bar_length", "bar_offset"),
)
"""How the names begin that describe one event, and not the package."""
_MOST_FOR_CRUSH_TEST = 500.0
_YIELDING_GROUND = ("ground_stiffness", "ground_yield_force", "ground_hardening")


def other_end(text: str) -> str:
    """With nose and tail exchanged."""
    return re.sub(r"\b(nose|tail)(?!_first)", lambda found: ENDS[found[0] == "nose"], text)


@dataclass(frozen=True)
class Package:
    variant: Variant
    """As its recipe and `--set` have it."""
    file: Path | None

    def __getitem__(self, name: str) -> float:
        start: Any = self.variant.values.get(name, self.variant.variables[name].start)
        return float(start)

    def values(self, unyielding: bool) -> dict[str, object]:
        """Without the recipe's own event."""
        dropped = _SET_BY_DROPS + _YIELDING_GROUND * unyielding
        kept = {n: v for n, v in self.variant.values.items() if not n.startswith(dropped)}
        return {**self.variant.structure, **kept}

    def defaults(self, unyielding: bool) -> dict[str, Any]:
        """The values that undo the recipe's own event."""
        variant, defaults = self.variant, {}
        for name in (n for n in variant.values if n not in self.values(unyielding)):
            whole, index = variant.element_index[name]
            default = variant.variables[whole].value.ravel()[index].item()
            if default != variant.values[name]:
                defaults[name] = default
        return defaults

    @property
    def total_mass(self) -> float:
        return self["mass"] + self["contents_mass"]

    @property
    def is_symmetric(self) -> bool:
        given = self.variant.values
        return not self["cg_offset"] and all(given.get(other_end(n)) == given[n] for n in given)

    def radius(self, end: str) -> float:
        return self[f"{end}_radius"] or self["radius"]

    def reach(self, end: str) -> float:
        """From the centre of gravity to an end."""
        return self["length"] / 2 + (self["cg_offset"] if end == "nose" else -self["cg_offset"])

    def corner_tilt(self, end: str) -> float:
        """In degrees: where the centre of gravity is over the point of contact."""
        rounding = self[f"{end}_rounding"]
        tilt = math.atan2(self.reach(end) - rounding, self.radius(end) - rounding)
        return min(max(math.degrees(tilt), 0.0), 90.0)

    def loads(self) -> list[str]:
        """The outputs whose largest values are looked for."""
        limiters = [end for end in ENDS if self[f"{end}_limiter_stress"]]
        return [
            *("peak_acceleration", "nose_peak_acceleration", "tail_peak_acceleration"),
            *("peak_angular_acceleration", "peak_force", "nose_peak_force", "tail_peak_force"),
            *("peak_axial_force", "peak_shear_force", "peak_bending_moment"),
            *("nose_peak_crush", "tail_peak_crush"),
            *(f"{end}_limiter_strain" for end in limiters),
            *["contents_peak_acceleration", "contents_peak_force"] * bool(self["contents_mass"]),
            *("bar_peak_force", "bar_crush"),
        ]

    def cautions(self) -> list[str]:
        """What the user may wrongly believe of the results."""
        given, cautions = self.variant.values, []
        bare = [
            end
            for end in ENDS
            if not self[f"{end}_limiter_stress"]
            and not any(v for n, v in given.items() if n.startswith(f"{end}_crush_force"))
        ]
        placeholders = {"contact_stiffness": bare, "contents_stiffness": self["contents_mass"]}
        cautions += [
            f"{name} is a placeholder, and loads go with its square root. Supply the package's own."
            for name, matters in placeholders.items()
            if matters and name not in given
        ]
        is_plastic = any(self[f"{end}unloading_stiffness"] for end in ("", "nose_", "tail_"))
        if bare and self["restitution"] == 1 and not is_plastic:
            cautions.append(
                "With restitution = 1 a bare end loses no energy, so later impacts are overstated."
            )
        if rattling := rattling_caution(
            self["contents_mass"], self["contents_restitution"], self["restitution"]
        ):
            cautions.append(rattling)
        if unused := dict.fromkeys(map(self.variant.whole_name, self.defaults(unyielding=False))):
            cautions.append(f"The drops set these in place of the recipe: {', '.join(unused)}.")
        if self["ground_stiffness"]:
            cautions.append(
                "The regulations' target is unyielding, so only the tip-over has the recipe's "
                "ground_stiffness."
            )
        if self.total_mass <= _MOST_FOR_CRUSH_TEST:
            cautions.append(
                "A package this light may need the crush test of 10 CFR 71.73(c)(2), which is not "
                "run here."
            )
        return cautions


def load_package(target: Target, values: Mapping[str, object]) -> Package:
    found = locate(target)
    variant = load_variant(found, values) if is_model(found) else None
    if variant is None or variant.model.name != _MODEL:
        raise MbdError(f'An assessment takes a recipe with model = "{_MODEL}". {target} is none.')
    for name in (name for name in values if name.startswith(_SET_BY_DROPS)):
        raise MbdError(f"Each drop of an assessment sets {name} itself. Use mbd run or mbd sweep.")
    package = Package(variant, found if isinstance(found, Path) else None)
    if package["rigid_contact"]:
        raise MbdError("rigid_contact gives no forces or accelerations to assess. Switch it off.")
    if not package["gravity"]:
        raise MbdError("Nothing falls with gravity = 0. An assessment needs the real one.")
    return package
