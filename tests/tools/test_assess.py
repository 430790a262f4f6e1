"""Assessments against closed forms, and against single runs of the cases that they name."""

import csv
import math
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mbdcore
from mbdcore import MbdError
from mbdcore.cli.commands import app
from mbdcore.tools.assess.drops import normal_height
from mbdcore.tools.assess.package import load_package
from support import write
from support.reports import Report

# With an event of its own, which an assessment must leave out. The tail is the harder end.
CASK = """
model = "canister_drop"
description = "<b>A cask</b>"
[simulation]
stop = 0.1
[set]
drop_height = 2
sling_stiffness = 5e6
friction_coefficient = 0
restitution = 0.3
nose_radius = 1
nose_limiter_length = 0.6
nose_limiter_stress = "8 MPa"
tail_radius = 1
tail_limiter_length = 0.6
tail_limiter_stress = "10 MPa"
"""


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_an_assessment_finds_the_worst_cases_and_tells_how_to_repeat_them(caplog):
    recipe = write("my cask.toml", CASK)
    found = mbdcore.assess(recipe, output="table.csv", report="report.html")
    assert not found.failures
    assert "in place of the recipe: drop_height, sling_stiffness" in caplog.text

    end_on = found.worst("peak_acceleration", "9 m drop")
    assert end_on.case.first == "tail"
    assert end_on.case.tilt > 85
    assert end_on.value == pytest.approx(10e6 * math.pi / 25e3, rel=0.01)
    bar = found.worst("bar_peak_force", "1 m puncture")
    assert bar.value == pytest.approx(310e6 * math.pi * 0.075**2, rel=0.005)
    assert found.worst("peak_force", "1 m puncture").value < 2.01 * bar.value  # no ground
    for end in ("nose", "tail"):  # it has toppled both ways
        assert found.worst(f"{end}_peak_crush", "tip-over").value > 0.1

    tilts = {"tilt": "0:75deg:26", "tail_first": [False, True]}
    swept = mbdcore.sweep(recipe, tilts, {"drop_height": 9, "sling_stiffness": 0}, stop=3, jobs=1)
    for load in ("peak_angular_acceleration", "peak_bending_moment", "tail_limiter_strain"):
        assert found.worst(load, "9 m drop").value == pytest.approx(swept[load].max(), rel=0.01)

    rows = rows_of("table.csv")
    assert [float(row["value"]) for row in rows] == [row.value for row in found.rows]
    heights = {row["drop"]: float(row["drop_height"]) for row in rows}
    assert heights == {"9 m drop": 9, "1 m puncture": 1, "0.3 m normal drop": 0.3, "tip-over": 0}
    report = Report()
    assert "scoping analysis" in report.root.text_content()
    assert not report.root.xpath("//body//b")
    commands = report.root.xpath("//details//tr[td='peak_bending_moment']/td[3]/text()")
    moments = [row.value for row in found.rows if row.load == "peak_bending_moment"]
    for command, moment in zip(commands, moments, strict=True):
        assert CliRunner().invoke(app, [*shlex.split(command)[1:], "-o", "one.csv"]).exit_code == 0
        last = rows_of("one.csv")[-1]
        assert float(last["peak_bending_moment"]) == pytest.approx(moment, rel=1e-3)


def test_a_limiter_that_is_used_up_fails_the_command_and_makes_its_loads_lower_bounds():
    write("cask.toml", CASK)
    weak = ["assess", "cask.toml", "--set", "tail_limiter_stress=2MPa", "-o", "table.csv"]
    result = CliRunner().invoke(app, weak)
    assert "tail's impact limiter is used up" in str(result.exception)
    assert "at least" in result.output
    rows = [row for row in rows_of("table.csv") if row["drop"] == "9 m drop"]
    assert any(row["load"] == "failed" for row in rows)
    assert all("lower bound" in row["remark"] for row in rows if row["load"] != "failed")


@pytest.mark.parametrize(
    ("values", "is_chaotic"),
    [
        ({"contents_mass": 5e3}, True),
        ({"contents_mass": 5e3, "restitution": 0.3, "contents_restitution": 0.9}, True),
        ({"contents_mass": 5e3, "contents_restitution": 0.3}, False),
        ({"contents_mass": 5e3, "restitution": 0.3}, False),
        ({}, False),
    ],
)
def test_contents_that_hardly_lose_energy_are_said_to_rattle(values, is_chaotic):
    assert ("chaotic" in str(load_package("drop_end", values).cautions())) == is_chaotic
    mbdcore.run("drop_end", values, stop=0.01, report="report.html")
    assert ("Contents" in Report().verdicts) == is_chaotic


def test_the_normal_drop_is_lower_for_a_heavier_package():
    masses = (4999, 5000, 10_000, 10_001, 15_000, 15_001)
    assert list(map(normal_height, masses)) == [1.2, 0.9, 0.9, 0.6, 0.6, 0.3]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("friction_joint", {}, 'takes a recipe with model = "canister_drop"'),
        ("drop_end", {"set": {"drop_height": 12}}, "sets drop_height itself"),
        ("drop_end", {"set": {"rigid_contact": True}}, "no forces"),
        ("drop_end", {"set": {"gravity": 0}}, "Nothing falls"),
        ("drop_end", {"output": "table.mf4"}, "no time axis"),
        ("drop_end", {"jobs": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_assessed_is_refused(target, options, message):
    with pytest.raises(MbdError, match=message):
        mbdcore.assess(target, **options)
