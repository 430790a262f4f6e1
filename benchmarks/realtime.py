"""The worst steps of the native plant, and how well paced runs keep their deadlines."""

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


def paced(target, rate, stop):
    options = {"step": 1 / rate, "stop": stop, "output": "rows.csv", "keep_rows": False}
    return mbdcore.run(target, realtime=True, **options).summary


def measure():
    yield from steps_in_contact()
    # The bare law takes about 70 ns, so its run is the paced loop and nothing else.
    for label, target, rate in (
        ("The accident", EXAMPLES / "transport_accident.toml", 1000),
        ("The accident, its controller over UDP", EXAMPLES / "bench_udp.toml", 1000),
        ("The native plant", PLANT, 10_000),
    ):
        empty, ours = paced("rotational_friction", rate, 60), paced(target, rate, 60)
        allowed = 2 * empty.lateness.p99 + ours.step_time.p99
        yield (
            f"{label}, 60 s at {rate // 1000} kHz, 99th percentile of lateness",
            f"{shown(ours.lateness.p99)}; empty loop {shown(empty.lateness.p99)}; "
            f"step time {shown(ours.step_time.p99)}; {ours.lateness.p99 / allowed:.2g} of "
            f"(2 × empty + step time). Overruns: {ours.overruns}; empty loop {empty.overruns}",
        )
        Path("rows.csv").unlink()
