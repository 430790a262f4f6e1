"""Reading an FMU's `modelDescription.xml`: by FMPy, and from the XML what FMPy leaves out."""

import io
import logging
import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mbdcore.cosim.backends.fmpy_api import ValidationError, fmpy
from mbdcore.cosim.backends.interface import (
    REAL_TYPES,
    TEXT_TYPES,
    Interface,
    Value,
    Variable,
    check_size,
)
from mbdcore.cosim.backends.terminals import read_terminals
from mbdcore.errors import MbdError
from mbdcore.io.archives import document, read_xml
from mbdcore.io.units import declared_unit, read_units
from mbdcore.io.values import Bounds

TERMINALS_FILE = "terminalsAndIcons/terminalsAndIcons.xml"
_TRUE = ("true", "1")
_logger = logging.getLogger(__name__)


class NoUsableInterface(MbdError):
    """The FMU may be sound, but it has only interfaces that this master does not run."""


def read_folder(
    folder: Path, label: str, validate: bool = False, exchange: bool = False
) -> Interface:
    """The interface of an unpacked FMU: Model Exchange if it is asked for, or is the only one."""
    root = read_xml(folder / "modelDescription.xml", f"The modelDescription.xml of {label}")
    interface, terminals = read_interface(root, label, validate, exchange), folder / TERMINALS_FILE
    if not terminals.is_file():
        return interface
    return replace(interface, terminals=read_terminals(read_xml(terminals, terminals.name)))


def read_interface(root: Any, label: str, validate: bool, exchange: bool = False) -> Interface:
    """From the root of `modelDescription.xml`."""
    version = root.get("fmiVersion") or "unknown"
    if not re.match(r"2\.0|3\.", version):
        raise MbdError(f"{label} is of FMI version {version}. Versions 2 and 3 are supported.")
    exchange = exchange or root.find("CoSimulation") is None
    if exchange and root.find("ModelExchange") is None:
        raise NoUsableInterface(
            f"{label} offers neither Co-Simulation nor Model Exchange. Export it for one of them: "
            "Scheduled Execution is not supported."
        )
    mended = _mend(root)
    adapt_for_fmpy(root)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("modelDescription.xml", document(root))
    until = root.find("*/*[@name='mbdcore']/Until")
    until = root.find("*/*[@type='mbdcore']/Until") if until is None else until
    try:
        try:
            description = fmpy.read_model_description(archive, validate=validate)
        except ValidationError as error:
            mended += error.problems
            description = fmpy.read_model_description(archive, validate=False)
        interface = Interface(
            description.modelName,
            int(version[0]),
            {variable.name: variable for variable in _variables(description, root, exchange)},
            description,
            clocks=[v.name for v in description.modelVariables if v.type == "Clock"],
            until=None if until is None else until.get("variable"),
            runs_until=until is not None and until.get("default", "true") in _TRUE,
            is_exchange=exchange,
        )
        if not exchange:
            interface = replace(interface, fixed_step=_fixed_step(interface, root))
    except MbdError:
        raise
    except Exception as error:  # FMPy raises whatever its reading runs into
        raise MbdError(f"{label} has an unusable modelDescription.xml: {error}") from error
    if mended and validate:
        _logger.warning("%s is not strictly valid, but is run all the same: %s", label, mended[0])
    return interface


def _mend(root: Any) -> list[str]:
    """Repair the harmless slips that would stop FMPy from reading the description."""
    root.set("fmiVersion", "2.0" if root.get("fmiVersion").startswith("2") else "3.0")
    slips = []
    for node in root.iterfind("ModelVariables/*"):
        default = "continuous" if node.tag == "ScalarVariable" else "fixed"
        pair = node.get("causality", ""), node.get("variability", default)
        if pair[0].lower().endswith("parameter") and pair[1] not in ("fixed", "tunable"):
            slips.append(f"the parameter {node.get('name')} is {pair[1]}.")
            node.set("variability", "tunable")
    return slips


def adapt_for_fmpy(root: Any) -> None:
    """Take out what is valid, but what FMPy cannot read."""
    for node in root.iterfind("ModelStructure//*[@dependencies]"):
        node.set("dependencies", " ".join(node.get("dependencies").split()))
    for node in root.iterfind("TypeDefinitions/BinaryType"):
        for attribute in ("mimeType", "maxSize"):
            node.attrib.pop(attribute, None)
    for node in root.iterfind("ModelVariables/Clock"):
        node.attrib.pop("declaredType", None)


def _fixed_step(interface: Interface, root: Any) -> float | None:
    step = float(root.find("CoSimulation").get("fixedInternalStepSize", 0))
    if not (step or interface.capabilities.canHandleVariableCommunicationStepSize):
        step = interface.default("stepSize") or 0.0
    return step if 0 < step < math.inf else None


def _variables(description: Any, root: Any, exchange: bool) -> Iterator[Variable]:
    capabilities, defined = description.coSimulation, read_units(root.iterfind("UnitDefinitions/*"))
    nodes = {node.get("name"): node for node in root.iterfind("ModelVariables/*")}
    types = {node.get("name"): node for node in root.iterfind("TypeDefinitions/*")}
    aliases: dict[tuple[str, int], list[Any]] = {}
    for v in description.modelVariables:
        aliases.setdefault(_storage(v), []).append(v)
    dependencies = {output.variable.name: output.dependencies for output in description.outputs}
    dependencies |= {} if exchange else _cosimulation_feedthrough(description, root)
    units: dict[tuple[str, bool], Any] = {}
    # By identity, since an output's list may hold hundreds of states, which are of no use here.
    inputs_of = {
        id(v): names
        for v in description.modelVariables
        if (names := [a.name for a in aliases[_storage(v)] if a.causality == "input"])
    }
    feedthroughs: dict[frozenset[int], frozenset[str]] = {}

    def feedthrough(sources: list[Any]) -> frozenset[str]:
        key = frozenset(inputs_of.keys() & map(id, sources))
        if key not in feedthroughs:
            feedthroughs[key] = frozenset(name for source in key for name in inputs_of[source])
        return feedthroughs[key]

    for v in description.modelVariables:
        if v.type == "Clock" or v.causality == "independent":
            continue
        check_size(v.name, v.shape)
        node = nodes[(v.alias or v).name]
        stated = _attributes(types.get(getattr(v.declaredType, "name", None)), v.type)
        stated |= _attributes(node, v.type)
        unit = stated.get("unit", ""), stated.get("relativeQuantity") in _TRUE
        if unit not in units:
            units[unit] = declared_unit(unit[0], defined, unit[1])
        takes_slope = (
            exchange
            or capabilities.canInterpolateInputs
            or (
                capabilities.providesIntermediateUpdate
                and stated.get("intermediateUpdate") in _TRUE
            )
        )
        base = next(a for a in aliases[_storage(v)] if a.causality == v.causality)
        sources = dependencies.get((v.alias or v).name)
        yield Variable(
            name=v.name,
            reference=v.valueReference,
            type=v.type,
            causality=v.causality,
            variability=v.variability,
            settable=_is_settable(v),
            shape=v.shape,
            start=_start(v, node),
            unit=units[unit],
            bounds=Bounds(float(stated.get("min") or "-inf"), float(stated.get("max") or "inf")),
            description=v.description or "",
            items={item.name: int(item.value) for item in getattr(v.declaredType, "items", ())},
            takes_slope=bool(takes_slope)
            and v.type in ("Real", "Float64")
            and v.variability == "continuous",
            feedthrough=None if sources is None else feedthrough([v, *sources]),
            size_sources=tuple(d.variable.name if d.variable else None for d in v.dimensions),
            is_guess=v.initial == "approx",
            alias_of=base.name if base is not v and _is_settable(base) == _is_settable(v) else "",
        )


def _cosimulation_feedthrough(description: Any, root: Any) -> dict[str, list[Any]]:
    """Our FMUs note where the shared `ModelStructure` lists inputs for Model Exchange alone."""
    by_reference = {str(v.valueReference): v for v in description.modelVariables}
    return {
        node.get("name"): [by_reference[word] for word in node.get("inputs").split()]
        for key in ("name", "type")
        for node in root.iterfind(f"*/*[@{key}='mbdcore.cosimulation']/Feedthrough/Output")
    }


def _storage(variable: Any) -> tuple[str, int]:
    """Equal for aliases. FMI 2 counts value references apart for each base type."""
    return "Integer" if variable.type == "Enumeration" else variable.type, variable.valueReference


def _is_settable(variable: Any) -> bool:
    return variable.variability != "constant" and (
        variable.causality == "input" or variable.initial in ("exact", "approx")
    )


def _attributes(node: Any, kind: str) -> dict[str, str]:
    """Of a variable or a type. FMI 2 keeps them in a child element."""
    if node is None:
        return {}
    child = node.find(kind)
    return dict((node if child is None else child).attrib)


def _start(variable: Any, node: Any) -> tuple[Value, ...]:
    size = math.prod(variable.shape)
    values: list[Value]
    if variable.type in TEXT_TYPES:
        values = [n.get("value", "") for n in node.iterfind("Start")] or [variable.start or ""]
    elif variable.type == "Boolean":
        values = [word in _TRUE for word in (variable.start or "0").split()]
    else:
        kind = float if variable.type in REAL_TYPES else int
        values = list(map(kind, (variable.start or "0").split()))
    return tuple(values * size if len(values) == 1 else values)
