"""The worst steps of the native plant, and how well paced runs keep their deadlines."""

import math
from pathlib import Path

import baseline
import numpy as np
from common import EXAMPLES, HERE

import mbdcore
from mbdcore.cli.display import duration

PLANT = HERE / "plant.toml"
WEIGHT = 25e3 * 9.81
ROUNDS, SECONDS = 5, 3.0
"""Short runs in turn, so that a noisy spell of the machine falls on both sides."""


def shown(*times):
    return ", ".join(map(duration, times))


def step_times():
    """A row for each repeat, and the ground's mean force in each step."""
    (timed,) = mbdcore.bench(PLANT, repeats=100)
    assert timed.capped_steps == 0
    return timed.times, np.diff(mbdcore.run(PLANT)["canister.impulse"]) / timed.step


def first_release_worst():
    """Its own benchmark's way, on its own copy of the plant."""
    code = f"""import mbdcore, numpy as np
plant = {str(baseline.folder() / "benchmarks" / PLANT.name)!r}
(timed,) = mbdcore.bench(plant, repeats=100)
print(timed.times.min(axis=0)[np.diff(mbdcore.run(plant)["canister.impulse"]) > 0].max())"""
    return float(baseline.python("-c", code))


def steps_in_contact():
    before, (all_times, mean_force) = first_release_worst(), step_times()
    for label, chosen in (("in contact", mean_force > 0), ("above 10 g", mean_force > 10 * WEIGHT)):
        times = all_times[:, chosen]
        yield (
            f"Boom, drum and canister, the {chosen.sum()} steps of 1 ms {label}, 100 repeats: "
            "median, 99th percentile, worst that recurs, worst seen",
            shown(*np.percentile(times, [50, 99]), times.min(axis=0).max(), times.max()),
        )
    ratio = before / all_times.min(axis=0)[mean_force > 0].max()
    yield (
        f"The worst that recurs in contact at {baseline.COMMIT}",
        f"{shown(before)}, {ratio:.1f} times as long",
    )


def stolen_seconds():
    """For how long a hypervisor has kept the cores from this machine. Only Linux tells."""
    stat = Path("/proc/stat")
    return int(stat.read_text().split()[8]) / 100 if stat.exists() else math.nan


def paced(target, rate):
    options = {"step": 1 / rate, "stop": SECONDS, "output": "rows.csv", "keep_rows": False}
    before = stolen_seconds()
    summary = mbdcore.run(target, realtime=True, **options).summary
    return summary, stolen_seconds() - before


def steered(target, rate):
    """A script that sets a value 20 times a second, and otherwise waits for a condition."""
    options = {"step": 1 / rate, "stop": SECONDS + 1, "output": "rows.csv", "keep_rows": False}
    before = stolen_seconds()
    with mbdcore.open(target, realtime=True, **options) as run:
        while run.time < SECONDS:
            now = run.set({"drum.coulomb_torque": 80e3 + math.sin(run.time)})
            run.wait_until(f"time >= {now + 0.05} and abs(drum.w_r) < 1e9")
    return run.summary(), stolen_seconds() - before


def figures(runs):
    """The lateness at the 99th percentile in the median run, and all figures as text."""
    summaries, stolen = zip(*runs, strict=True)
    medians, tails = np.array([(s.lateness.median, s.lateness.p99) for s in summaries]).T
    return np.median(tails), (
        f"lateness {shown(np.median(medians))} at the median and {shown(np.median(tails))} at the "
        f"99th percentile ({shown(tails.min())} to {shown(tails.max())}), "
        f"{sum(s.overruns for s in summaries)} overruns, {sum(stolen):.2f} s stolen"
    )


def measure():
    yield from steps_in_contact()
    for label, how, target, rate in (
        ("The accident", paced, EXAMPLES / "transport_accident.toml", 1000),
        ("The accident, its controller over UDP", paced, EXAMPLES / "bench_udp.toml", 1000),
        ("The native plant", paced, PLANT, 10_000),
        ("The native plant, steered by a script", steered, PLANT, 1000),
    ):
        # The bare law takes about 70 ns, so its run is the paced loop and nothing else.
        pairs = [(paced("rotational_friction", rate), how(target, rate)) for _ in range(ROUNDS)]
        (empty, empty_text), (ours, our_text) = map(figures, zip(*pairs, strict=True))
        step_time = np.median([summary.step_time.p99 for _, (summary, _) in pairs])
        yield (
            f"{label}, at {rate // 1000} kHz: the median of {ROUNDS} runs of {SECONDS:g} s, "
            "each after one of an empty loop",
            f"Step time {shown(step_time)} at the 99th percentile; {our_text}. "
            f"Empty loop: {empty_text}. {'Within' if ours <= 2 * empty + step_time else 'Beyond'} "
            "twice that lateness plus the step time",
        )
