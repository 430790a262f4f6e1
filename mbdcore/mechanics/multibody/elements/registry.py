"""The list of elements, and for each hook one kernel that calls it in all of them."""

from importlib import import_module

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.elements.element import Element, Hook
from mbdcore.mechanics.multibody.model import OK, Model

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
"""Each with the array of its records, if any. While that is empty, only its `start` runs."""
ELEMENTS: list[Element] = [import_module(f"{__package__}.{name}").ELEMENT for name in _MODULES]


def elements_in_use(b: Builder) -> int:
    """`m.elements`, with a bit for each of `ELEMENTS`."""
    return sum(1 << i for i, table in enumerate(_MODULES.values()) if not table or b.rows[table])


@kernel
def _nothing(m: Model, d: Data) -> int:
    return OK


def _chained(hooks: list[tuple[int, Hook]], name: str) -> Hook:
    if not hooks:
        return _nothing
    (bits, first), rest = hooks[0], _chained(hooks[1:], name)

    def chain(m: Model, d: Data) -> int:
        inline()
        status = first(m, d) if m.elements & bits else OK
        return rest(m, d) if status == OK else status

    chain.__qualname__ = f"{name}_{len(hooks)}"  # Numba's symbols must differ
    return kernel(chain)


def _all_of(name: str) -> Hook:
    hooks = [(-1 if name == "start" else 1 << i, getattr(e, name)) for i, e in enumerate(ELEMENTS)]
    chain = _chained([(bits, hook) for bits, hook in hooks if hook], name)

    def call_all(m: Model, d: Data) -> int:
        return chain(m, d)

    call_all.__qualname__ = f"{name}_elements"
    return kernel(call_all)


start_elements, place_elements, plan_elements = map(_all_of, ("start", "place", "plan"))
apply_elements, react_elements, linearize_elements = map(_all_of, ("apply", "react", "linearize"))
track_elements, publish_elements = map(_all_of, ("track", "publish"))
relax_elements, resume_elements = map(_all_of, ("relax", "resume"))
