"""Time and memory at a usual size, and at ten times that.

Each size runs in a process of its own, after a tiny case of the same kind has loaded the code.
Times are of the processor, the linker's included. `python scaling.py CASE SIZE` runs one.
"""

import json
import resource
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np

import mbdcore

STEP = 1e-3
STEEL = 'youngs_modulus = "210 GPa", density = 7850, damping = "2 ms"'


def mechanism(text):
    """A description that is new to the cache, so that its FMU has to be made and linked."""
    Path("mechanism.toml").write_text(f'description = "{uuid.uuid4()}"\n{text}')
    return "mechanism.toml"


def bodies(count):
    """A swinging chain of 1 m links, on hinges whose axes alternate."""
    text = ""
    for i in range(count):
        text += f"""[bodies.b{i}]\nmass = 1\nfrom = [0, 0, {-i}]\nto = [0, 0, {-i - 1}]
            radius = 0.3\n[joints.j{i}]\ntype = "revolute"\nchild = "b{i}"
            parent = "{f"b{i - 1}" if i else "carrier"}"\nposition = [0, 0, {-i}]
            axis = [{i % 2}, {1 - i % 2}, 0]\ninitial_position = {0.1 / count}\n"""
    return mechanism(text), {"step": 1e-4}, 500


def stages(count):
    """A level telescope under its own weight, whose stages of 2 m differ in their sections."""
    text = "equilibrium = true\n"
    for i in range(count):
        side = 0.2 + 0.05 * (count - i)
        text += f"""[bodies.s{i}]\nfrom = [{i}, 0, 0]\nto = [{i + 2}, 0, 0]
            beam = {{ {STEEL}, box = {{ width = {side}, height = {side}, wall = 0.008 }} }}
            [joints.j{i}]\nchild = "s{i}"\ndriven = true\n"""
        if i:
            text += f"""type = "telescope"\nparent = "s{i - 1}"\nposition = [{i + 1}, 0, 0]
                lower = 0\nupper = 0.5\n"""
        else:
            text += 'type = "revolute"\nposition = [0, 0, 0]\naxis = [0, -1, 0]\n'
    Path("extension.csv").write_text("time,j1.target_position\n0,0\n100,0.5\n")
    return mechanism(text), {"input": "extension.csv"}, 2000


def contacts(count):
    """A block that slides on four feet, with spheres all over it that do not touch."""
    text = """[bodies.block]\nmass = 100\ncenter = [0, 0, 0.5]\ninertia = 30
        [joints.float]\ntype = "free"\nchild = "block"
        [set]\n"float.slide.initial_velocity" = [10, 0, 0]\n"""
    feet = [(x, y, 0.05) for x in (-1, 1) for y in (-1, 1)]
    others = np.random.default_rng(0).uniform([-1, -1, 0.2], [1, 1, 1], (count, 3)).tolist()
    for i, position in enumerate([*feet, *others]):
        text += f"""[contacts.c{i}]\nbody = "block"\nshape = "sphere"\nradius = 0.05
            position = {list(position)}\nstiffness = 1e6\nfriction = 0.1\n"""
    return mechanism(text), {}, 2000


def components(count):
    """A chain of the friction law's FMU."""
    from master import write_chain

    mbdcore.build("rotational_friction", output="law.fmu")
    write_chain(count)
    return "chain.toml", {}, 5000


def input_rows(count):
    """A CSV file with a row for each step of the friction law. Another process writes it."""
    program = f"""import numpy as np, pyarrow.csv; k = np.arange({count})
columns = {{"time": k / {1 / STEP}, "w_r": np.sin(k * {STEP}).round(6)}}
pyarrow.csv.write_csv(pyarrow.table(columns), "rows.csv")"""
    subprocess.run([sys.executable, "-c", program], check=True)
    return "rotational_friction", {"input": "rows.csv"}, count - 1


CASES = {
    "Bodies": (bodies, 100),
    "Beam stages": (stages, 3),
    "Contacts that do not touch": (contacts, 100),
    "Components": (components, 100),
    "Input rows": (input_rows, 10**6),
}


def processor_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_mebibytes():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def simulate(case, size):
    """The seconds of the set-up and of a step, with every output read."""
    target, options, steps = case(size)
    options = {"step": STEP} | options
    began = processor_seconds()
    with mbdcore.open(target, stop=steps * options["step"], **options) as simulation:
        ready = processor_seconds()
        simulation.run()
        return ready - began, (processor_seconds() - ready) / steps


def in_own_process(case, size):
    # Linux hands a parent's peak memory on to its child, so a small process goes between.
    between = [sys.executable, "-c", "import subprocess, sys; subprocess.check_call(sys.argv[1:])"]
    command = [*between, sys.executable, __file__, case.__name__, str(size)]
    return json.loads(subprocess.check_output(command))


def measure():
    for title, (case, size) in CASES.items():
        in_own_process(case, 2)  # compiles the kernels, if need be
        usual, large = in_own_process(case, size), in_own_process(case, 10 * size)
        kinds = ("set-up", 1, "s"), ("a step", 1e6, "µs"), ("memory", 1, "MiB")
        parts = (
            f"{name} {a * factor:.3g}, {b * factor:.3g} {unit} ({b / max(a, 1e-9):.1f}×)"
            for (name, factor, unit), a, b in zip(kinds, usual, large, strict=True)
        )
        yield f"{title}: {size:,} and {10 * size:,}", "; ".join(parts)


if __name__ == "__main__":
    chosen = globals()[sys.argv[1]]
    simulate(chosen, 2)
    bare = peak_mebibytes()
    print(json.dumps([*simulate(chosen, int(sys.argv[2])), peak_mebibytes() - bare]))
