"""A model run in this process by Numba's JIT, with the semantics of its FMU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mbdcore.errors import MbdError, unknown
from mbdcore.io.values import parse_real
from mbdcore.kernel.diagnostics import explained
from mbdcore.kernel.jit import cache_compilation
from mbdcore.model.declaration import OK
from mbdcore.model.layout import elements
from mbdcore.model.variables import Input, Parameter, Variable
from mbdcore.model.variant import Variant

# A slope outlasts its step only until the input gets a new value without one.
NO_SLOPE, OLD_SLOPE, NEW_SLOPE = range(3)


class Instance:
    """Set, step and get without an FMU. The first step ends initialisation.

    >>> joint = Instance(configure(load_model("friction_joint"), {"inertia": 2}))
    >>> joint.set("drive_torque", 30)
    >>> joint.step(0.1)
    >>> joint["w_r"]
    """

    def __init__(self, variant: Variant, start_time: float = 0.0) -> None:
        self.variant = variant
        self.record = variant.start_record()
        self.record["time"] = start_time
        self._kernel_record = variant.layout.kernel_view(self.record)
        self._started = False
        self._rules_checked = False
        self._outputs_current = False
        self._time = self.record["time"]
        self._ramps: dict[str, list[Any]] = {}
        """The values, slopes and flags of the inputs that have had a slope."""
        _use_cache(tuple(variant.kernels.values()))

    def __getitem__(self, name: str) -> Any:
        """A variable's value: a number, or a copy of an array."""
        whole, index = self._locate(name)
        variable = self.variant.variables[whole]
        if not variable.settable:
            self._evaluate()
        values = self._view(whole)
        return values.reshape(variable.shape).copy() if index is None else values[index].item()

    def set(self, name: str, value: object, slope: Any = None) -> None:
        """Set a variable or an element, and the slope of a continuous input over the next step."""
        values = self.variant.parse(name, value)
        whole, index = self._locate(name)
        variable = self.variant.variables[whole]
        if self._started and not _changeable(variable):
            raise MbdError(f"{name} can be set only before the first step.")
        where = slice(None) if index is None else slice(index, index + 1)
        if isinstance(variable, Input) and variable.continuous:
            slopes, flags = (self._view(whole, s)[where] for s in ("_slope", "_has_slope"))
            if slope is None:
                slopes[flags == OLD_SLOPE] = 0.0
                flags[flags == OLD_SLOPE] = NO_SLOPE
            else:
                slopes[:] = [parse_real(f"The slope of {name}", s) for s in np.ravel(slope)]
                flags[:] = NEW_SLOPE
                self._note_ramp(whole)
        elif slope is not None:
            raise MbdError(f"{name} is not a continuous input, so it takes no slope.")
        self._view(whole)[where] = list(values.values())
        self._rules_checked &= not isinstance(variable, Parameter)
        self._outputs_current = False

    def start(self) -> None:
        """End initialisation: from here on, inputs no longer change the initial state."""
        if not self._started:
            self._evaluate()
            self._started = True

    def step(self, h: float) -> None:
        if not 0 <= h < np.inf:
            raise MbdError(f"A step must be finite and not negative, not {h}.")
        self.start()
        if h == 0:
            return
        self._check_rules()
        self._call("step", float(h))
        self._time[0] += h
        for name, (values, slopes, flags) in self._ramps.items():
            bounds = self.variant.variables[name].bounds
            np.minimum(np.maximum(values + slopes * h, bounds.low), bounds.high, out=values)
            np.minimum(flags, OLD_SLOPE, out=flags)
        self._outputs_current = False

    def save(self) -> bytes:
        """The state, which `restore` takes back."""
        saved = self.record.view(np.uint8)[: self.variant.layout.saved_size]
        return bytes([self._started]) + saved.tobytes()

    def restore(self, state: bytes) -> None:
        self._started, self._rules_checked, self._outputs_current = bool(state[0]), False, False
        saved = np.frombuffer(state, np.uint8, offset=1)
        self.record.view(np.uint8)[: self.variant.layout.saved_size] = saved
        for name, variable in self.variant.variables.items():
            is_continuous = isinstance(variable, Input) and variable.continuous
            if is_continuous and self._view(name, "_has_slope").any():
                self._note_ramp(name)

    def _note_ramp(self, name: str) -> None:
        if name not in self._ramps:
            self._ramps[name] = [self._view(name, s) for s in ("", "_slope", "_has_slope")]

    def _locate(self, name: str) -> tuple[str, int | None]:
        if name in self.variant.element_index:
            return self.variant.element_index[name]
        if name not in self.variant.variables:
            raise unknown("variable", name, self.variant.variables, f" in {self.variant.name}")
        return name, None

    def _view(self, name: str, suffix: str = "") -> Any:
        return elements(self.record, name, self.variant.variables[name], suffix)

    def _check_rules(self) -> None:
        if not self._rules_checked:
            self._call("check")
            self._rules_checked = True

    def _evaluate(self) -> None:
        if self._outputs_current:
            return
        self._check_rules()
        if not self._started:
            layout = self.variant.layout
            self.record.view(np.uint8)[layout.calculated_offset : layout.saved_size] = 0
            self._call("initialize")
        self._call("outputs")
        self._outputs_current = True

    def _call(self, role: str, *arguments: float) -> None:
        kernel = self.variant.kernels.get(role)
        try:
            status = kernel(self._kernel_record, *arguments) if kernel else OK
        except Exception as error:
            if reason := explained(error):
                raise reason from None
            error.add_note(f"in the {role} kernel of {self.variant.name}")
            raise
        if status not in (OK, None):
            raise MbdError(self.variant.failure_message(status, self.record))


@cache
def _use_cache(kernels: tuple[Callable[..., int], ...]) -> None:
    cache_compilation(kernels, "jit")


def _changeable(variable: Variable) -> bool:
    return isinstance(variable, Input) or (isinstance(variable, Parameter) and variable.tunable)
