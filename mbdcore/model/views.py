"""What a model can add to the report of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mbdcore.jit import Floats


@dataclass(frozen=True)
class Recording:
    """One component's part of a run, by variable name, with arrays whole."""

    time: Floats
    history: Mapping[str, Floats]
    """The recorded outputs at `time`, which is thinned out in a long run."""
    final: Mapping[str, Any]
    """Every variable at the end, parameters and locals included."""


@dataclass(frozen=True)
class TableView:
    title: str
    columns: Mapping[str, Sequence[float | str]]


@dataclass(frozen=True)
class PlotView:
    """Outputs that belong in one plot, over time."""

    title: str
    variables: Sequence[str]


@dataclass(frozen=True)
class Animation:
    """Named polylines of shape (times, points, 2 or 3). A NaN point breaks the line."""

    title: str
    time: Floats
    lines: Mapping[str, Floats]
    axes: Sequence[str]
    equal_scale: bool = True


View: TypeAlias = TableView | PlotView | Animation
