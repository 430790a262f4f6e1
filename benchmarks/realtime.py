"""The worst steps of the native plant, and how well paced runs keep their deadlines."""

import math
from pathlib import Path

import numpy as np
from common import EXAMPLES, HERE

import mbdcore
from mbdcore.cli.display import duration

PLANT = HERE / "plant.toml"
WEIGHT = 25e3 * 9.81


def shown(*times):
    return ", ".join(map(duration, times))


def steps_in_contact():
    (timed,) = mbdcore.bench(PLANT, repeats=100)
    assert timed.capped_steps == 0
    mean_force = np.diff(mbdcore.run(PLANT)["canister.impulse"]) / timed.step
    for label, chosen in (("in contact", mean_force > 0), ("above 10 g", mean_force > 10 * WEIGHT)):
        times = timed.times[:, chosen]
        yield (
            f"Boom, drum and canister, the {chosen.sum()} steps of 1 ms {label}, 100 repeats: "
            "median, 99th percentile, worst that recurs, worst seen",
            shown(*np.percentile(times, [50, 99]), times.min(axis=0).max(), times.max()),
        )


def stolen_seconds():
    """For how long a hypervisor has kept the cores from this machine. Only Linux tells."""
    stat = Path("/proc/stat")
    return int(stat.read_text().split()[8]) / 100 if stat.exists() else math.nan


def paced(target, rate):
    options = {"step": 1 / rate, "stop": 60, "output": "rows.csv", "keep_rows": False}
    before = stolen_seconds()
    summary = mbdcore.run(target, realtime=True, **options).summary
    return summary, f"{summary.overruns} overruns, {stolen_seconds() - before:.2f} s stolen"


def measure():
    yield from steps_in_contact()
    # The bare law takes about 70 ns, so its run is the paced loop and nothing else.
    for label, target, rate in (
        ("The accident", EXAMPLES / "transport_accident.toml", 1000),
        ("The accident, its controller over UDP", EXAMPLES / "bench_udp.toml", 1000),
        ("The native plant", PLANT, 10_000),
    ):
        empty, empty_misses = paced("rotational_friction", rate)
        ours, misses = paced(target, rate)
        within = ours.lateness.p99 <= 2 * empty.lateness.p99 + ours.step_time.p99
        yield (
            f"{label}, 60 s at {rate // 1000} kHz: 99th percentiles",
            f"Lateness {shown(ours.lateness.p99)}, step time {shown(ours.step_time.p99)}; "
            f"{misses}. Empty loop: lateness {shown(empty.lateness.p99)}; {empty_misses}. "
            f"{'Within' if within else 'Beyond'} twice that lateness plus the step time",
        )
