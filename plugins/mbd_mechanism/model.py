"""`mechanism`: the engine as a model, with the variables that all mechanisms have."""

import fnmatch
from collections.abc import Collection
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np

from mbd_mechanism.report import views
from mbd_mechanism.sources import float_base, read_source
from mbdcore import model as api
from mbdcore.errors import unknown
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.compiler import compiled
from mbdcore.mechanics.multibody.continuous import form
from mbdcore.mechanics.multibody.continuous.layout import StateLayout, obstacle_of
from mbdcore.mechanics.multibody.description.builder import Builder, Port
from mbdcore.mechanics.multibody.elements.continuous import FormData, FormModel
from mbdcore.mechanics.multibody.outputs import publish
from mbdcore.mechanics.multibody.stepping import advance, start
from mbdcore.model import OK, Output, StepCap, Structural, Variables, fields_of
from mbdcore.model.variables import Field, Variable

_PENDULUM = """
[bodies.bob]
mass = 1
center = [-1, 0, 0]

[joints.pivot]
type = "revolute"
child = "bob"
position = [0, 0, 0]
axis = [0, -1, 0]
"""
_KINDS: dict[str, Any] = {k.causality: k for k in (api.Parameter, api.Input, Output, api.Local)}


class Totals(Variables):
    kinetic_energy: Annotated[float, Output(0.0, "J", "Kinetic energy")]
    potential_energy: Annotated[
        float, Output(0.0, "J", "Energy of weights, springs and compliant contacts")
    ]
    energy: Annotated[float, Output(0.0, "J", "Kinetic plus potential energy")]
    dissipated_energy: Annotated[
        float, Output(0.0, "J", "Energy lost to damping, friction and impacts")
    ]
    work: Annotated[
        float, Output(0.0, "J", "Work of the efforts, forces, torques, drives and the carrier")
    ]
    constraint_error: Annotated[float, Output(0.0, "m", "Largest gap in a loop or constraint")]


class Engine(Totals, StepCap, api.ExchangeVariables):
    model: FormModel
    data: FormData


mechanism = api.Model(
    "mechanism",
    """Bodies, beams, joints and force elements on a moving carrier, from a description or a URDF.

    The equations are in joint coordinates, without multipliers. A tree is solved by an O(n)
    recursion. Loops are cut and reduced to independent coordinates, through redundant constraints
    and singular positions. A Runge-Kutta method of order 4 controls its own steps, and contacts
    act as impulses between them, with the laws of canister_drop. Joint friction sticks exactly.
    Vectors are in the world's axes.

    With flexible beams, tyres, stiff springs or strong damping, it takes implicit steps instead.
    Only declared contacts collide.
    """,
    source=Structural(_PENDULUM, "The text of a TOML description or a URDF", is_document=True),
    inertia_check=Structural(
        "strict", "positive admits moments that no real body has", choices=("strict", "positive")
    ),
    floating_base=Structural("false", "true frees a URDF's root link", choices=("false", "true")),
    **fields_of(Totals, StepCap),
)
mechanism.report(views)


@mechanism.prepare
def prepare(structure: SimpleNamespace) -> api.Prepared:
    strict = structure.inertia_check == "strict"
    tables = read_source(structure.source)
    if structure.floating_base == "true":
        float_base(tables)
    b = compiled(tables, strict, len(mechanism.failures) + 1)
    facts = {"Bodies": str(len(b.rows["bodies"])), "Joint freedoms": str(len(b.rows["freedoms"]))}
    if b.sizes["rows"]:
        facts["Constraint rows"] = str(b.sizes["rows"])
        facts["Cut joints"] = ", ".join(arc.name for arc in b.arcs if arc.is_cut) or "none"
    variables = _variables(b)
    obstacle = obstacle_of(b, {name: variable.start for name, variable in variables.items()})
    continuous = replace(_CONTINUOUS, obstacle=obstacle) if obstacle else _continuous_form(b)
    added = {name: _variable(port) for name, port in b.ports.items() if name not in variables}
    return api.Prepared(
        {**_arrays(b), **variables, **added},
        facts,
        terminals={name: api.Terminal(*parts) for name, parts in b.terminals.items()},
        failures=[text.replace("{", "{{").replace("}", "}}") for text in b.failures.values()],
        by_directory=True,
        summary=" ".join(b.description.description.split()),
        experiment=replace(api.Experiment(stop=10.0), **b.description.simulation.times()),
        continuous=continuous,
    )


def _continuous_form(b: Builder) -> api.ContinuousForm:
    layout = StateLayout(b)
    states = {name: api.ContinuousState(*block) for name, block in layout.blocks.items()}
    return replace(_CONTINUOUS, states=states, indicators=layout.indicators)


def _arrays(b: Builder) -> dict[str, Field]:
    """All but the inputs and their slopes, which the layout adds."""
    settable = {port.stored_in[0] for port in b.ports.values()}
    fields: dict[str, Field] = {}
    for name, array in b.arrays().items():
        if name.startswith("model."):
            fields[name] = (api.Store if name in settable else api.Table)(array)
        elif not name.startswith("data.inputs"):
            kind = api.Scratch if b.declared[name].is_scratch else api.Work
            fields[name] = kind(array.shape, array.dtype)
    return fields


def _variable(p: Port) -> Variable:
    kind: type[Variable] = _KINDS[p.causality]
    return kind(p.start, p.unit, p.text, stored_in=p.stored_in, **p.options)


def _variables(b: Builder) -> dict[str, Variable]:
    variables = {name: _variable(port) for name, port in b.ports.items()}
    settable = {name: variable for name, variable in variables.items() if variable.settable}
    for name, variable in settable.items():
        for value in np.ravel(variable.start).tolist():
            variable.bounds.check(name, value, variable.unit)
    # A unit that depends on other values is known only after those.
    for name in sorted(b.description.set, key=lambda name: name.endswith("stiffness")):
        if name not in settable:
            raise unknown("variable", name, settable, " in [set]")
        variable = variables[name]
        if isinstance(variable, api.Parameter) and variable.unit_from:
            unit = variable.unit_from({n: v.start for n, v in variables.items()})
            variable = replace(variable, unit=unit)
        values = variable.parse(name, b.description.set[name])
        variables[name] = replace(variable, start=np.reshape(values, variable.shape))
    _check_report(b, {**variables, **fields_of(Totals, StepCap)})
    return variables


def _check_report(b: Builder, variables: Collection[str]) -> None:
    for name in b.description.report.names():
        if not fnmatch.filter(variables, name.strip().partition("[")[0]):
            raise unknown("variable", name, variables, " in [report]")


@mechanism.initialize
def initialize(m: Engine) -> int:
    return start(m.model, m.data)


@mechanism.step
def step(m: Engine, h: float) -> int:
    m.data.time = m.time
    status = advance(m.model, m.data, h, m.step_cap)
    m.capped_steps += m.data.lag > 0.0
    return status


@mechanism.outputs
def outputs(m: Engine) -> int:
    publish(m.model, m.data)
    ledger = m.data.ledger
    m.kinetic_energy, m.potential_energy = ledger.kinetic, ledger.potential
    m.energy, m.dissipated_energy = ledger.kinetic + ledger.potential, ledger.dissipated
    m.work, m.constraint_error = ledger.work, ledger.constraint_error
    return OK


@kernel
def _gather(m: Engine) -> int:
    return form.gather(m.model, m.data, m.time, m.exchange_states)


@kernel
def _rates(m: Engine) -> int:
    x = m.exchange_states
    return form.evaluate(m.model, m.data, x, m.exchange_rates, m.exchange_indicators)


@kernel
def _update(m: Engine) -> int:
    status, m.exchange_next_time = form.update(m.model, m.data, m.time, m.exchange_states)
    return status


@kernel
def _completed(m: Engine) -> int:
    status, m.exchange_wants_update = form.complete_step(m.model, m.data, m.time)
    return status


_CONTINUOUS = api.ContinuousForm(gather=_gather, rates=_rates, update=_update, completed=_completed)
