"""What an FMU, and `mbd info`, say about a model. Nothing is compiled."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

import mbdcore
from mbdcore.cosim.backends.description import read_interface
from mbdcore.cosim.backends.fmpy_api import validation
from mbdcore.fmi.description import model_description
from mbdcore.fmi.export import NativeFmu, content_digest
from mbdcore.io.archives import write_archive
from mbdcore.model import OK, Experiment, Input, Model, Output, Parameter, State, configure
from support.hosts import variant_of


def spring():
    model = Model(
        "spring",
        "A spring.",
        Experiment(until="done"),
        power=Parameter(1.0, "", "Exponent"),
        k=Parameter(1.0, "N/m", "Stiffness", unit_from=lambda v: f"N/m^{v['power']:g}"),
        heating=Parameter(5.0, "delta_degC", "A difference"),
        turns=Parameter(3, "", "A count"),
        done=Output(False, "", "It is over"),
    )

    @model.outputs
    def outputs(m):
        return OK

    return model


def described(variant, fmi):
    """The root of a valid description."""
    xml = model_description(variant, fmi, "{token}", {})
    write_archive(Path("bare.fmu"), {"modelDescription.xml": xml})
    assert validation.validate_fmu("bare.fmu") == []
    return etree.fromstring(xml)


@pytest.mark.parametrize("fmi", [2, 3])
def test_an_annotation_names_the_output_that_ends_a_run(fmi):
    variant = configure(spring())
    assert described(variant, fmi).find(".//Until").attrib == {"variable": "done"}
    stated = replace(variant, experiment=Experiment(stop=2))
    assert described(stated, fmi).find(".//Until").get("default") == "false"


@pytest.mark.parametrize(("power", "unit"), [(1, "N/m"), (2, "N/m2"), (1.5, "N/m1.5")])
def test_a_unit_follows_the_parameter_that_it_depends_on(power, unit):
    first, second = (configure(spring(), {"power": power}) for _ in range(2))
    assert described(first, 3).find(".//*[@name='k']").get("unit") == unit
    assert content_digest(first, 3) == content_digest(second, 3)


@pytest.mark.parametrize("fmi", [2, 3])
def test_pure_numbers_and_differences_are_declared_as_such(fmi):
    root = described(configure(spring()), fmi)
    power, heating, turns = (
        root.xpath(f"ModelVariables/*[@name='{name}']/descendant-or-self::*")[-1]
        for name in ("power", "heating", "turns")
    )
    assert (power.get("unit"), turns.get("unit")) == ("1", None)
    assert root.find("UnitDefinitions/Unit[@name='1']/BaseUnit").attrib == {}
    assert (heating.get("relativeQuantity"), power.get("relativeQuantity")) == ("true", None)


def test_info_shows_the_terminals_of_a_model_and_of_its_fmu():
    write_archive(Path("joint.fmu"), NativeFmu(variant_of("friction_joint"), 3).files([]))
    for target in ("friction_joint", "joint.fmu"):
        rows = [tuple(row[:4]) for row in mbdcore.info(target).tables["Terminals"]]
        assert ("rod", "torque", "drive_torque", "inflow") in rows


@pytest.mark.parametrize("fmi", [2, 3])
def test_many_states_are_not_listed_for_many_outputs_and_the_feedthrough_stays_known(fmi):
    outputs = {f"y{i}": Output(0.0, "", "Of the states") for i in range(1100)}
    model = Model(
        "wide",
        "Many states and outputs.",
        u=Input(0.0, "", "An input"),
        x=State(np.zeros(1000), "", "The states"),
        direct=Output(0.0, "", "Of the input", feedthrough=("u",)),
        **outputs,
    )

    @model.rates
    def rates(m):
        m.x_rate[:] = m.u

    root = described(configure(model), fmi)
    assert len(etree.tostring(root)) < 2e6
    variables = read_interface(root, "wide", validate=True).variables
    assert (variables["y7"].feedthrough, variables["direct"].feedthrough) == (set(), {"u"})
