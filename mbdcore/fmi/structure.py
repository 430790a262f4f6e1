"""`ModelStructure`: the unknowns of an FMU, and what each depends on."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from mbdcore.fmi.references import Exposed
from mbdcore.io.archives import element
from mbdcore.model.variables import EVERY_INPUT, Input, Output, Parameter
from mbdcore.model.variant import Variant

_MOST_DEPENDENCIES = 400
_MOST_LISTED = 1_000_000
"""Of outputs times states. Past it, their lists would outgrow all else in the description."""


class _Inputs:
    """The value references of the inputs that a feedthrough names."""

    def __init__(self, exposed: Sequence[Exposed]) -> None:
        self._by_name: dict[str, list[int]] = {}
        for entry in exposed:
            if isinstance(entry.variable, Input):
                self._by_name.setdefault(entry.variable_name, []).append(entry.reference)
        every = [reference for references in self._by_name.values() for reference in references]
        self._every = every if len(every) <= _MOST_DEPENDENCIES else None

    def reaching(self, output: Exposed, more: Sequence[str] = ()) -> list[int] | None:
        """None stands for all, where the list would be huge."""
        declared = output.variable.feedthrough if isinstance(output.variable, Output) else ()
        names = {*declared, *more}
        if names.isdisjoint(EVERY_INPUT):
            return sorted(reference for name in names for reference in self._by_name[name])
        return self._every


def _can_list_states(exposed: Sequence[Exposed]) -> bool:
    outputs = sum(entry.variable.is_output for entry in exposed)
    return outputs * sum(entry.is_state for entry in exposed) <= _MOST_LISTED


def add_structure(parent: Any, variant: Variant, fmi: int, exposed: Sequence[Exposed]) -> None:
    """One structure serves both interfaces, so it lists the dependencies of either.

    In FMI 2 a variable's index equals its value reference, since the time is not listed.
    """
    inputs = _Inputs(exposed)
    states = [entry.reference for entry in exposed if entry.is_state]
    rates = [entry for entry in exposed if entry.form_role == "RATE"]
    more = variant.continuous.feedthrough if rates else {}
    # FMI 2 does not count parameters among the knowns of an output.
    tunable = [
        entry.reference
        for entry in exposed
        if fmi == 3 and isinstance(entry.variable, Parameter) and entry.variable.tunable
    ]

    lists_states = _can_list_states(exposed)

    @cache
    def with_states(sources: tuple[int, ...]) -> str:
        """Most outputs have the same long list."""
        return " ".join(map(str, sorted([*sources, *tunable, *states])))

    def knowns(output: Exposed) -> list[int] | str | None:
        sources = inputs.reaching(output, more.get(output.variable_name, ()))
        if sources is None or output.variable.settable:  # a state changes only with time
            return [output.reference] if output.is_state else sources
        if output.is_state:
            return sorted([*sources, *tunable, output.reference])
        return with_states(tuple(sources)) if lists_states else None

    def add(tag: str, entries: Iterable[Exposed], listed: bool = False) -> None:
        """Without a list, an unknown may depend on every known."""
        entries = list(entries)
        group = element(parent, f"{tag}s") if fmi == 2 and entries else parent
        for entry in entries:
            element(
                group,
                "Unknown" if fmi == 2 else tag,
                **{"index" if fmi == 2 else "valueReference": entry.reference},
                dependencies=knowns(entry) if listed else None,
            )

    add("Output", (entry for entry in exposed if entry.variable.is_output), listed=True)
    add("Derivative" if fmi == 2 else "ContinuousStateDerivative", rates)
    initial = (e for e in exposed if e.variable.is_output or e.state is not None)
    add("InitialUnknown", (entry for entry in initial if not entry.variable.settable))
    add("EventIndicator", (entry for entry in exposed if entry.form_role == "INDICATOR"))


def cosimulation_feedthrough(variant: Variant, exposed: Sequence[Exposed]) -> dict[str, list[int]]:
    """The inputs of the outputs that fewer reach in Co-Simulation than `ModelStructure` says."""
    if not any(entry.form_role for entry in exposed):
        return {}
    inputs, differing = _Inputs(exposed), variant.continuous.feedthrough
    lists_states = _can_list_states(exposed)
    return {
        entry.name: sources
        for entry in exposed
        if entry.variable.is_output
        and (entry.variable_name in differing or not lists_states)
        and (sources := inputs.reaching(entry)) is not None
    }
