"""The list of elements, and for each hook one kernel that calls it in all of them."""

from importlib import import_module
from typing import Any

from mbdcore.kernel.jit import kernel, small_kernel
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.elements.element import Element, Hook
from mbdcore.mechanics.multibody.model import OK

_MODULES = {
    "joint": "",
    "friction": "frictions",
    "body": "",
    "beam": "beams",
    "carrier": "",
    "point": "points",
    "characteristic": "joint_tables",
    "spring": "springs",
    "rope": "ropes",
    "actuator": "actuators",
    "road": "",
    "wheel": "wheels",
    "gear": "gears",
    "constraint": "",
    "contact": "geometries",
    "drive": "drives",
    "continuous": "",
}
"""Each with the array of the model, if any, without whose records only its `start` has work."""
ELEMENTS: list[Element] = [import_module(f"{__package__}.{name}").ELEMENT for name in _MODULES]


def elements_in_use(b: Builder) -> int:
    """`m.elements`, with a bit for each of `ELEMENTS`."""
    return sum(1 << i for i, table in enumerate(_MODULES.values()) if not table or b.rows[table])


@kernel
def _nothing(m: Any, d: Any) -> int:
    return OK


def _chained(hooks: list[tuple[int, Hook]], name: str, is_inner: bool = False) -> Hook:
    if not hooks:
        return _nothing
    (bits, first), rest = hooks[0], _chained(hooks[1:], name, True)

    def chain(m: Any, d: Any) -> int:
        status = first(m, d) if m.elements & bits else OK
        return rest(m, d) if status == OK else status

    chain.__qualname__ = f"{name}_{len(hooks)}"  # Numba's symbols must differ
    return small_kernel(chain) if is_inner else kernel(chain)


def _all_of(name: str) -> Hook:
    hooks = [(-1 if name == "start" else 1 << i, getattr(e, name)) for i, e in enumerate(ELEMENTS)]
    return _chained([(bits, hook) for bits, hook in hooks if hook], name)


start_elements, place_elements, plan_elements = map(_all_of, ("start", "place", "plan"))
apply_elements, react_elements, linearize_elements = map(_all_of, ("apply", "react", "linearize"))
track_elements, publish_elements = map(_all_of, ("track", "publish"))
relax_elements, resume_elements = map(_all_of, ("relax", "resume"))
