"""The multibody engine without its plugin, run as plain Python so that nothing is compiled."""

import numpy as np
from scipy.integrate import solve_ivp

from mbdcore.kernel.directory import packed
from mbdcore.kernel.records import Fields
from mbdcore.mechanics.multibody.compiler import compiled
from mbdcore.mechanics.multibody.stepping import start

G = 9.81


class Opened:
    """A directory, as kernels see it."""

    def __init__(self, memory, prefix):
        vars(self).update(_memory=memory, _prefix=prefix)

    def __getattr__(self, name):
        if self._prefix + name not in self._memory.dtype.names:
            value = Opened(self._memory, f"{self._prefix}{name}.")
        elif isinstance(value := self._memory[self._prefix + name], np.void):
            value = Fields(value)
        elif not isinstance(value, np.ndarray):
            return value
        elif value.dtype.names:
            value = [Fields(record) for record in value]
        vars(self)[name] = value
        return value

    def __setattr__(self, name, value):
        self._memory[self._prefix + name] = value


def started(tables, values=()):
    """The model and the data after `start`, with these values of parameters and inputs."""
    builder = compiled(tables)
    for name, value in dict(values).items():
        builder.ports[name].start[...] = value
    memory = packed(builder.arrays())[0][0]
    m, d = Opened(memory, "model."), Opened(memory, "data.")
    assert start(m, d) == 0
    return m, d


def speeds(d):
    return d.state[-len(d.efforts) :]


def accelerations(d):
    return d.rates[-len(d.efforts) :]


def slider(**keys):
    slide = {"type": "prismatic", "child": "block", "axis": [0, 0, 1], **keys}
    bodies = {"block": {"mass": 1, "center": [0, 0, 0]}}
    return {"gravity": [0, 0, 0], "bodies": bodies, "joints": {"slide": slide}}


def hinge(child, position, **keys):
    return {"type": "revolute", "child": child, "position": position, "axis": [0, 1, 0], **keys}


def double_pendulum(q=(0.4, 0.9), u=(1.0, -2.0), first=(), second=()):
    """Point masses of 2 and 3 kg, on arms of 1 and 0.5 m that hang down at zero angles."""
    starts = [{"initial_position": a, "initial_velocity": b} for a, b in zip(q, u, strict=True)]
    return {
        "bodies": {
            "a": {"mass": 2, "center": [0, 0, -1]},
            "b": {"mass": 3, "center": [0, 0, -1.5]},
        },
        "joints": {
            "first": hinge("a", [0, 0, 0], **starts[0], **dict(first)),
            "second": hinge("b", [0, 0, -1], parent="a", **starts[1], **dict(second)),
        },
    }


def lagrange(q, u):
    """A and B of that pendulum's A q'' = B, in closed form."""
    cosine, sine = 1.5 * np.cos(q[1]), 1.5 * np.sin(q[1])
    inertia = np.array([[5.75 + 2 * cosine, 0.75 + cosine], [0.75 + cosine, 0.75]])
    weight = 1.5 * G * np.sin(q[0] + q[1])
    first = sine * u[1] * (2 * u[0] + u[1]) - 5 * G * np.sin(q[0]) - weight
    return inertia, np.array([first, -sine * u[0] ** 2 - weight])


def parallelogram(q=0.5, u=0.0, **keys):
    """A bar of 3 kg on two massless arms of 1 m: a simple pendulum. `keys` go to both feet."""
    return {
        "bodies": {"left": {}, "right": {}, "bar": {"mass": 3, "center": [1, 0, -1], "inertia": 1}},
        "joints": {
            "a": hinge("left", [0, 0, 0], initial_position=q, initial_velocity=u, **keys),
            "b": hinge("right", [2, 0, 0], **keys),
            "c": hinge("bar", [0, 0, -1], parent="left"),
            "d": hinge("bar", [2, 0, -1], parent="right"),
        },
    }


def measured_orders(begin, step, damping):
    """Of an integrator on the double pendulum, against SciPy: the method's and its estimate's."""

    def rates(_, y):
        inertia, loads = lagrange(y[:2], y[2:])
        return *y[2:], *np.linalg.solve(inertia, loads - [0, damping * y[3]])

    exact = solve_ivp(rates, (0, 0.1), [0.4, 0.9, 1, -2], "DOP853", rtol=1e-13, atol=1e-14).y[:, -1]
    errors = []
    for count in (16, 32):
        m, d = begin()
        for i in range(count):
            assert step(m, d, 0.1 * i / count, 0.1 / count) == 0
        own = [*(freedom.coordinate for freedom in m.freedoms), -2, -1]
        errors.append([np.linalg.norm(d.state[own] - exact), np.linalg.norm(d.error[own])])
    return np.log2(np.divide(*errors))
