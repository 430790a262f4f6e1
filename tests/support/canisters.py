"""The default canister, and quick drops of it."""

from mbdcore.model import configure, load_model
from support.native import CompiledInstance

MASS, LENGTH, RADIUS, STIFFNESS, G = 25e3, 4.8, 0.525, 1e9, 9.81
INERTIA = MASS * (RADIUS**2 / 4 + LENGTH**2 / 12)
THROWN = {"gravity": 0, "drop_height": 0, "initial_speed": 10, "friction_coefficient": 0}
HUNG = {"hook_position": [0, 0, 10], "sling_stiffness": 5e6, "sling_length": 3}
LIMITER = {"nose_crush_depth": [0.02, 0.6], "nose_crush_force": [8e6, 8e6]}
LIMITERS = LIMITER | {"tail_crush_depth": [0.02, 0.6], "tail_crush_force": [8e6, 8e6]}
LEDGER = ("kinetic_energy", "potential_energy", "stored_energy", "dissipated_energy")


def drop(duration, **values):
    canister = CompiledInstance(configure(load_model("canister_drop"), values))
    canister.step(duration)
    return canister


def ledger(canister):
    return sum(canister[name] for name in LEDGER) - canister["carrier_work"]
