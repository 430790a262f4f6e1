"""The manual's samples, links and generated tables."""

import math
import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import mbdcore
from mbdcore.host.toolchain import fmi_headers
from support import ROOT, needs, write

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# Their samples need a package, a peer, a bus or another example.
NOT_ALONE = ("plugins", "udp", "can", "faults")


def samples(language):
    pattern = re.compile(f"```{language}\n(.*?)```", re.DOTALL)
    found = [(page.stem, code) for page in sorted(PAGES) for code in pattern.findall(PAGES[page])]
    return [pytest.param(code, id=page) for page, code in found if page not in NOT_ALONE]


def test_the_variable_tables_are_current():
    generated = runpy.run_path(str(ROOT / "docs/update.py"))["variable_tables"]()
    assert generated == PAGES[ROOT / "docs/variables.md"], "Run python docs/update.py"


@pytest.mark.parametrize("code", samples("python"))
def test_a_python_sample_runs(code, capsys):
    runpy.run_path(str(write("sample.py", code)))
    assert capsys.readouterr().out


@pytest.mark.parametrize("text", samples("toml"))
def test_a_toml_sample_runs(text):
    assert mbdcore.run(write("sample.toml", text)).summary.outcome == "completed"


@pytest.mark.parametrize("text", samples("csv"))
def test_a_csv_sample_is_read(text):
    assert mbdcore.run("friction_joint", input=write("sample.csv", text)).final["w_r"] > 0


@pytest.mark.platforms
@pytest.mark.parametrize(
    "page", [p for p in sorted(PAGES) if re.search("^mbd ", PAGES[p], re.M)], ids=lambda p: p.stem
)
def test_the_commands_of_a_page_run(page):
    """In order and in an empty folder, but for those that install the package."""
    blocks = re.findall("```sh\n(.*?)```", PAGES[page], re.DOTALL)
    script = "".join(block for block in blocks if "pip install" not in block)
    if page.stem == "faults":  # its assertions fail
        script = re.sub(
            "^(mbd run|mbd sweep|python) .*", r"\g<0> || [ $? = 3 ]", script, flags=re.M
        )
    # A watchdog would rightly trip if this machine kept the peer waiting.
    patient = "--set controller.timeout=600 --set controller.connect_timeout=600"
    script = script.replace("mbd run bench_udp.toml", f"mbd run bench_udp.toml {patient}")
    patient = "sed -i.bak 's/^timeout = .*/timeout = 600/' crane_faults/bench.toml"
    script = script.replace("mbd example crane_faults", f"mbd example crane_faults; {patient}")
    if "gcc " in script:
        needs("gcc")
    for name in re.findall(r"With that saved as `(.*)`", PAGES[page]):
        write(name, re.search("```toml\n(.*?)```", PAGES[page], re.DOTALL)[1])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "FMI_HEADERS": str(fmi_headers())}
    done = subprocess.run([needs("bash"), "-exc", script], env=environment)
    assert done.returncode == 0


def test_the_udp_samples_close_a_loop():
    link, peer = re.findall(r"```(?:toml|python)\n(.*?)```", PAGES[ROOT / "docs/udp.md"], re.DOTALL)
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    waiting = 'bind = 0\nmode = "lockstep"\ntimeout = 120\nconnect_timeout = 120'
    plant = """connections = [
        { from = "rod.w_r", to = "ecu.speed" }, { from = "ecu.torque", to = "rod.drive_torque" },
    ]
    components.rod.source = "friction_joint"
    """
    bench = write("a.toml", plant + link.replace("47002", port).replace("bind = 47001", waiting))
    with subprocess.Popen([sys.executable, "-c", peer.replace("47002", port)]) as process:
        try:
            final = mbdcore.run(bench, stop=0.2, step=1e-3).final
        finally:
            process.kill()
    assert final["ecu.torque"] == pytest.approx(60 - final["rod.w_r"] * 30 / math.pi, abs=1)


def test_the_fault_samples_vary_the_crane():
    mbdcore.copy_example("mobile_crane")
    text = "".join(re.findall(r"```toml\n(.*?)```", PAGES[ROOT / "docs/faults.md"], re.DOTALL))
    assert mbdcore.run(write("a.toml", text), stop=0.1).summary.outcome == "completed"


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), f"{page.name}: {name}"
            titles = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ("", *anchors), f"{page.name}: {name}#{anchor}"
