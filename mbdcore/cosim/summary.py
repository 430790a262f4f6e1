"""What a run has to say about itself: its speed, and how far its coupling can be trusted."""

import math
from dataclasses import dataclass, field

from mbdcore.cosim.engine import EngineBuilder
from mbdcore.cosim.wiring import Wire


@dataclass(frozen=True)
class CouplingError:
    """How far an input was from its source, in the source's unit."""

    connection: str
    unit: str
    rms: float
    largest: float
    relative: float
    """The RMS error per the range that the signal covered."""
    feeds_back: bool


@dataclass(frozen=True)
class BondEnergy:
    bond: str
    unit: str
    spurious: float
    """The energy that one side gained and the other did not lose."""
    exchanged: float
    """The energy that passed in either direction."""


@dataclass(frozen=True)
class Summary:
    outcome: str
    """"completed", "terminated" at a component's request, "interrupted" or "failed"."""
    message: str
    algorithm: str
    start_time: float
    end_time: float
    steps: int
    rejected_steps: int
    iterations: int
    threads: int
    wall_time: float
    real_time_factor: float
    time_shares: dict[str, float] = field(default_factory=dict)
    coupling_errors: list[CouplingError] = field(default_factory=list)
    bonds: list[BondEnergy] = field(default_factory=list)


def summarize(
    builder: EngineBuilder, outcome: str, message: str, wall_time: float, threads: int
) -> Summary:
    plan, engine = builder.plan, builder.engine
    clock = engine.clock[0]
    span = float(clock["time"]) - plan.settings.start
    costs = engine.components["nanoseconds"].tolist()
    errors = []
    for wire, link in zip(builder.links, engine.links, strict=True):
        if isinstance(wire, Wire) and wire.continuous:
            rms = math.sqrt(link["squared_error"] / span) if span else 0.0
            # A signal that only flickers in its last digits has no range to speak of.
            extent = max(link["high"] - link["low"], 1e-6 * abs(link["high"]), 1e-9)
            unit, largest = wire.source.variable.unit_name, float(link["worst_error"])
            errors.append(
                CouplingError(
                    str(wire), unit, rms, largest, float(rms / extent), plan.in_cycle(wire)
                )
            )
    return Summary(
        outcome=outcome,
        message=message,
        algorithm=plan.settings.algorithm,
        start_time=plan.settings.start,
        end_time=float(clock["time"]),
        steps=int(clock["steps"]),
        rejected_steps=int(clock["rejected"]),
        iterations=int(clock["sweeps"]),
        threads=threads,
        wall_time=wall_time,
        real_time_factor=span / wall_time if wall_time else 0.0,
        time_shares={
            c.label: cost / max(sum(costs), 1) for c, cost in zip(plan.order, costs, strict=True)
        },
        coupling_errors=errors,
        bonds=[
            BondEnergy(
                str(bond),
                "J" if bond.watts else "",
                abs(float(entry["spurious"])) * (bond.watts or 1.0),
                float(entry["scale"]) * (bond.watts or 1.0),
            )
            for bond, entry in zip(plan.bonds, engine.bonds, strict=True)
        ],
    )
