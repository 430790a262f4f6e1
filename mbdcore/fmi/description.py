"""`modelDescription.xml`, from a model's declaration."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mbdcore import __version__
from mbdcore.fmi.references import Exposed, exposed_variables
from mbdcore.fmi.structure import add_structure, cosimulation_feedthrough
from mbdcore.io.archives import document, element
from mbdcore.io.units import BASE_UNITS, DIMENSIONLESS, fmi_name, is_difference, parse_unit
from mbdcore.io.values import element_names
from mbdcore.model.layout import elements
from mbdcore.model.variables import ANY_UNIT, Input, Parameter, Variable
from mbdcore.model.variant import Variant

_LOG_CATEGORIES = {
    "logEvents": "Initialization and termination",
    "logStatusWarning": "Values that are not yet valid during initialization",
    "logStatusError": "Errors; these are logged even when logging is off",
}
_STRUCTURED_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
# Importers default to about 1e-5, which leaves stick-slip and the beam over 0.1% wrong.
_SOLVER_TOLERANCE = 1e-7
_TYPE_TAGS = {
    2: {"real": "Real", "integer": "Integer", "boolean": "Boolean"},
    3: {"real": "Float64", "integer": "Int32", "boolean": "Boolean"},
}


def model_description(
    variant: Variant,
    fmi: int,
    token: str,
    capabilities: Mapping[str, object] | None = None,
    sources: bool = False,
) -> bytes:
    """With `capabilities`, it is for Co-Simulation by another runtime than the native one."""
    form = variant.continuous
    with_form = capabilities is None and not form.obstacle
    exposed = exposed_variables(variant, fmi, with_form)
    structured = all(_STRUCTURED_NAME.fullmatch(n) for n in [*variant.variables, *form.states])
    root = element(
        None,
        "fmiModelDescription",
        fmiVersion=f"{fmi}.0",
        modelName=variant.name,
        **{"guid" if fmi == 2 else "instantiationToken": token},
        description=variant.summary,
        generationTool=f"mbdcore {__version__}",
        variableNamingConvention="structured" if structured else "flat",
        numberOfEventIndicators=len(form.indicators) * with_form if fmi == 2 else None,
    )
    interfaces = {"CoSimulation": capabilities} if capabilities else _interfaces(variant, fmi)
    for tag, flags in interfaces.items():
        interface = element(root, tag, modelIdentifier=model_identifier(variant), **flags)
        if sources and fmi == 2:
            file = f"{model_identifier(variant)}.c"
            element(element(interface, "SourceFiles"), "File", name=file)
    add_units(root, {_unit(variant, e) for e in exposed if e.variable.type == "real"})
    categories = element(root, "LogCategories")
    for name, description in _LOG_CATEGORIES.items():
        element(categories, "Category", name=name, description=description)
    experiment = variant.experiment
    element(
        root,
        "DefaultExperiment",
        startTime=0.0,
        stopTime=experiment.stop,
        tolerance=_SOLVER_TOLERANCE if with_form and form.states else None,
        stepSize=experiment.step,
    )
    if fmi == 2:  # the schemas differ on where annotations go
        _annotate(root, variant, exposed, "VendorAnnotations", "Tool", "name")
    _add_variables(element(root, "ModelVariables"), variant, fmi, exposed)
    add_structure(element(root, "ModelStructure"), variant, fmi, exposed)
    if fmi == 3:
        _annotate(root, variant, exposed, "Annotations", "Annotation", "type")
    return document(root)


def _interfaces(variant: Variant, fmi: int) -> dict[str, Mapping[str, object]]:
    """The native runtime's interfaces, with their capabilities."""
    form = variant.continuous
    derivatives = "derivatives" in variant.kernels or not form.obstacle
    if fmi == 3:
        common = {
            "canGetAndSetFMUState": True,
            "canSerializeFMUState": True,
            "providesDirectionalDerivatives": derivatives,
        }
        exchange = {"needsCompletedIntegratorStep": form.completed is not None}
        stepping = {"providesIntermediateUpdate": True, "hasEventMode": True}
    else:
        common = {
            "canNotUseMemoryManagementFunctions": True,
            "canGetAndSetFMUstate": True,
            "canSerializeFMUstate": True,
            "providesDirectionalDerivative": derivatives,
        }
        exchange = {"completedIntegratorStepNotNeeded": form.completed is None}
        stepping = {"canInterpolateInputs": True}
    return {
        **({} if form.obstacle else {"ModelExchange": common | exchange}),
        "CoSimulation": common | stepping | {"canHandleVariableCommunicationStepSize": True},
    }


def _annotate(
    root: Any, variant: Variant, exposed: Sequence[Exposed], group: str, tag: str, key: str
) -> None:
    """Name the output that says when a run is over, and what Co-Simulation feeds through."""
    notes = element(root, group)
    if output := variant.experiment.until or variant.model.experiment.until:
        ours = element(notes, tag, **{key: "mbdcore"})
        element(ours, "Until", variable=output, default=None if variant.experiment.until else False)
    if feedthrough := cosimulation_feedthrough(variant, exposed):
        listing = element(element(notes, tag, **{key: "mbdcore.cosimulation"}), "Feedthrough")
        for name, inputs in feedthrough.items():
            element(listing, "Output", name=name, inputs=inputs)
    if not len(notes):
        root.remove(notes)


def terminals_description(variant: Variant, fmi: int) -> bytes:
    """FMI 2.0.4 has this file too. Its arrays are scalars, so each element is a member."""
    root = element(None, "fmiTerminalsAndIcons", fmiVersion="3.0")
    group = element(root, "Terminals")
    for name, terminal in variant.terminals.items():
        attributes = {"name": name, "matchingRule": terminal.matching_rule}
        node = element(group, "Terminal", **attributes, description=terminal.description)
        for member, (variable, kind) in terminal.members.items():
            shape = variant.variables[variable].shape if fmi == 2 else ()
            for part in zip(
                element_names(variable, shape), element_names(member, shape), strict=True
            ):
                names = {"variableName": part[0], "memberName": part[1]}
                element(node, "TerminalMemberVariable", **names, variableKind=kind)
        if terminal.needs:
            note = element(element(node, "Annotations"), "Annotation", type="mbdcore")
            element(note, "Needs", parameter=terminal.needs)
    return document(root)


def model_identifier(variant: Variant) -> str:
    """The name of the library, which must be a C identifier."""
    return re.sub(r"^(?=\d)|\W", "_", variant.name, flags=re.ASCII)


def unit_of(variant: Variant, name: str) -> str:
    """A variable's unit. One that depends on parameters is that of their start values."""
    return variant.dependent_units.get(name, variant.variables[name].unit).removesuffix("^1")


def _unit(variant: Variant, entry: Exposed) -> str:
    unit = entry.variable.unit if entry.form_role else unit_of(variant, entry.variable_name)
    return "" if unit == ANY_UNIT else unit or DIMENSIONLESS


def add_units(root: Any, units: Iterable[str]) -> None:
    by_name = {fmi_name(unit): parse_unit(unit) for unit in units if unit}
    definitions = element(root, "UnitDefinitions")
    for name, unit in sorted(({"s": parse_unit("s")} | by_name).items()):
        powers = {b: int(e) for b, e in zip(BASE_UNITS, unit.exponents, strict=True) if e}
        factor = None if math.isclose(unit.factor, 1, rel_tol=1e-15) else unit.factor
        definition = element(definitions, "Unit", name=name)
        if all(float(e).is_integer() for e in unit.exponents):
            element(definition, "BaseUnit", **powers, factor=factor, offset=unit.offset or None)


def _add_variables(parent: Any, variant: Variant, fmi: int, exposed: Sequence[Exposed]) -> None:
    record = variant.start_record()
    states = {entry.state: entry.reference for entry in exposed if entry.is_state}
    nominals = variant.continuous.nominals
    if fmi == 3:
        element(parent, "Float64", name="time", valueReference=0, causality="independent", unit="s")
    for entry in exposed:
        variable = entry.variable
        causality = "output" if variable.is_output else variable.causality
        common = {
            "name": entry.name,
            "valueReference": entry.reference,
            "description": variable.description,
            "causality": causality,
            "variability": variability(variable),
            "initial": "exact" if variable.settable and causality in ("output", "local") else None,
        }
        start = elements(record, entry.variable_name, variable)[entry.first :][: entry.count]
        typed = {"start": start.tolist() if variable.settable else None, **_limits(variable)}
        if variable.type == "real":
            unit = _unit(variant, entry)
            typed |= {
                "unit": fmi_name(unit) or None,
                "relativeQuantity": is_difference(unit) or None,
            }
        if entry.form_role == "RATE":
            typed["derivative"] = states[entry.state]
        elif entry.state is not None:
            typed["nominal"] = float(nominals[entry.state])
            typed["reinit"] = variant.continuous.update is not None or None
        tag = _TYPE_TAGS[fmi][variable.type]
        if fmi == 2:
            element(element(parent, "ScalarVariable", **common), tag, **typed)
            continue
        is_ramp = isinstance(variable, Input) and variable.continuous
        node = element(parent, tag, **common, **typed, intermediateUpdate=is_ramp or None)
        for size in variable.shape:
            element(node, "Dimension", start=size)


def variability(variable: Variable) -> str:
    if isinstance(variable, Parameter):
        return "tunable" if variable.tunable else "fixed"
    if isinstance(variable, Input):
        return "continuous" if variable.continuous else "discrete"
    return "continuous" if variable.type == "real" else "discrete"


def _limits(variable: Variable) -> dict[str, object]:
    if variable.type == "boolean":
        return {}
    low, high = (
        b if math.isfinite(b) else None for b in (variable.bounds.low, variable.bounds.high)
    )
    if variable.type == "real":
        return {"min": low, "max": high}
    if low is not None:
        low = math.floor(low) + 1 if variable.bounds.low_excluded else math.ceil(low)
    return {"min": low, "max": None if high is None else math.floor(high)}
