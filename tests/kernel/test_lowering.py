"""Our lowering of fields, elements, slices, loops and calls against Numba's own, in its JIT."""

import random
from typing import Annotated

import numpy as np
import pytest

from mbdcore import MbdError
from mbdcore.kernel.directory import packed
from mbdcore.kernel.jit import Floats, inlined_kernel, interpreted, kernel
from mbdcore.kernel.records import Fields, Struct
from support.native import compiled


class Item(Struct):
    on: bool
    count: int
    mass: float
    axes: Annotated[Floats, (2, 3)]


@kernel
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


HELPERS = """
import numba
import numpy as np
from numba import literal_unroll

TABLE, PAIR = np.arange(12.0).reshape(3, 4), (1, 2)

@kernel
def weighed(x):
    total = 1000.0 * len(x)
    for i in range(len(x)):
        total += (i + 1) * x[i]
    return total

@kernel
def weighed_rows(x):
    total = 100.0 * x.shape[0] + x.shape[1] + x.size + x.strides[0]
    for i in range(len(x) - 1, -1, -1):
        total = 2 * total + weighed(x[i])
    return total

@kernel
def shifted(target, source):
    for i in range(min(len(target), len(source))):
        target[i] = source[i] + 1

@kernel
def tail(x, first=1):
    return x[first:], first

@kernel
def nested(pair, *more):
    (x, (i, on)), item = pair, more[0]
    return x[i] + on + item.mass

@kernel
def maybe(a):
    if a > 0:
        return a

@kernel
def refusing(a):
    if a == 2:
        raise ValueError("two")
    return a

@kernel
def passing_on(a):
    return refusing(a) + 1

@kernel
def caught(a):
    try:
        return passing_on(a)
    except Exception:
        return -7

@inlined_kernel
def both(m, a):
    return m.items[a], m.items[-1]

@kernel
def loops(a, b, c):
    total = 0
    for i in range(a, b):
        for j in range(b, i, -2):
            if j == c:
                break
            total += 3 * i + j
        else:
            total += 100
    span = range(c, 5, 3)
    for i in span:
        for j in span if a > 0 else range(a, b, c or 1):
            total += i * j
    for i in literal_unroll((1, 2.0)):
        total += int(i)
    return total + len(span)

@kernel
def summed(items, grid):
    total = 0.0
    for item in items:
        item.count += 1
        for row in grid:
            for x in row:
                total = 2 * total + item.mass * x
    return total

@kernel
def last_set(x, a):
    if a > 1:
        before = 0.5
    for i in range(len(x)):
        if i > 0 and i < a:
            x[i] += before
        before = x[i]
    chosen = x[:2] if a > 1 else x[a:]
    return weighed(chosen)
"""
# a, b and c lie in -3..2, so they are valid indices. u and v reach past the ends.
CASES = """r = m.x[a] + m.grid[a, b] + m.grid[a][b] + m.cube[a, b, c] + m.x[-1] + m.grid[PAIR]
r = weighed(m.x[u:v]) + weighed(m.x[:v]) + weighed(m.x[u:]) + weighed(m.x[-2:9]) + weighed(m.x[:])
r = weighed(m.grid[a, u:v]) + weighed(m.grid[u:v, b]) + weighed(m.cube[a, :, c][u:])
r = weighed_rows(m.grid[u:v]) + weighed_rows(m.grid[:, u:v]) + weighed_rows(m.cube[:, b])
r = weighed_rows(m.grid.T) + weighed(m.x[::-2]) + weighed(m.cube[a, ..., c]) + weighed(TABLE[a])
r = weighed(m.items[a].axes[1]) + weighed_rows(m.items[b].axes) + m.items[a].axes[-1, c]
r = m.x[np.uint8(a + 3)] + m.x[np.int8(a)] + m.x[m.numbers[a]] + m.grid[a + 3 :, 1:].size
r = m.x[u:v].sum() + sum(m.grid[a]) + np.sum(m.grid[:, b]) + m.small[a] + m.flags[b]
m.x[u:v] = a; m.grid[a] = 1.5; m.cube[u:, b] = v; m.cube[:, u:v, 1:] = True; m.flags[:v] = a > 0
m.grid[:, b] = m.scalar; m.grid[a, u:] = -1; m.items[a].axes[:] = 2; m.small[a] = 0.1
m.scalar = 1; m.x[a] += m.scalar; m.numbers[b] = 2; m.items[a].count += m.numbers[c]
m.items[a].on = b; m.items[b].mass = m.items[c].on; m.items[c] = m.items[a]; r = m.items[b].mass
m.items[a].mass = 1; m.items.mass[b] = 2; r = m.items[a].mass + m.items["mass"][c]
m.x[a] = 1; shifted(m.x[u:], m.x[v:]); shifted(m.grid[a], m.grid[:, b]); r = m.x[a]
x, i = tail(m.x, u); r = weighed(x) + i + weighed(tail(m.x)[0]) + weighed(tail(first=v, x=m.x)[0])
r = nested((m.x, (a, b > 0)), m.items[c]) + (maybe(a) is None) + factorial(u) + caught(a)
m.x[0] = 5; r = passing_on(a); m.x[1] = 6
p, q = both(m, a); p.count, q.count = q.count + 1, p.count; r = loops(u, v, c)
r = min(a, m.scalar, u) + max(m.x[0], np.nan) * 0 if c else max(a, b) + min(m.small[0], m.x[1])
r = m.x[a] ** 2 - m.scalar**5 / m.x[b] ** -2 + m.x[c] ** a + a**2 + m.small[0] ** 2; r /= u or 7
r = summed(m.items[u:v], m.grid[:, u:v]); r *= 0.1; r -= m.small[a] * m.x[b]
r = last_set(m.x, a + 3); m.grid[a, 0], m.grid[b, 0] = m.grid[b, 0], m.grid[a, 0]"""


def memory(seed):
    rng = np.random.default_rng(seed)
    items = np.zeros(3, Item.dtype)
    items["on"], items["mass"] = rng.random(3) < 0.5, rng.normal(size=3)
    items["axes"] = rng.normal(size=(3, 2, 3))
    shapes = {"x": 6, "grid": (3, 4), "cube": (3, 4, 5), "scalar": (), "result": ()}
    arrays = {name: np.array(rng.normal(size=shape)) for name, shape in shapes.items()}
    arrays |= {"items": items, "flags": rng.random(4) < 0.5, "small": np.ones(3, np.float32)}
    arrays |= {"numbers": rng.integers(-3, 3, 3), "bounds": rng.integers(-8, 9, 2)}
    return packed(arrays)


def kernels_of(cases):
    source = HELPERS
    for k, case in enumerate(cases):
        source += f"""
@kernel
def case{k}(m):
    a, b, c, (u, v), r = m.numbers[0], m.numbers[1], m.numbers[2], m.bounds, 0.0
    {case}
    m.result = r
"""
    namespace = {"kernel": kernel, "inlined_kernel": inlined_kernel, "factorial": factorial}
    namespace["__name__"] = "lowered"
    exec(source, namespace)
    return {f"case{k}": namespace[f"case{k}"] for k in range(len(cases))}


def random_case(rng):
    """Stores and loads through views that may overlap, which a wrong alias tag would reorder."""
    places = "m.x[a] m.x[1:][b] m.grid[a,b] m.grid[:,b][c] m.scalar m.items[a].mass m.items.mass[b]"
    places += " m.items[c].axes[1,a] m.items[a].count m.items.count[b] m.items[b].on m.small[c]"
    return "; ".join(
        "{} = {} + 1; r = 3 * r + {}".format(*rng.choices(places.split(), k=3)) for _ in range(8)
    )


def check(cases):
    kernels = kernels_of(cases)
    library = compiled(kernels, memory(0)[1].dtype)
    for (name, function), case in zip(kernels.items(), cases, strict=True):
        for seed in range(200):
            (found, _), (expected, directory) = memory(seed), memory(seed)
            try:
                status = function(directory) or 0
            except ValueError:
                status = 1
            assert getattr(library, name)(found.ctypes.data, 0) == status, case
            assert found.tobytes() == expected.tobytes(), (case, seed)


def test_native_kernels_leave_the_same_bits_as_the_jit():
    rng = random.Random(18)
    check([*CASES.splitlines(), *(random_case(rng) for _ in range(4))])


def test_a_kernel_may_see_doubles_as_integers():
    check(["m.x[a] = 1.0; m.x.view(np.int64)[b] += 1; r = m.x[a]"])


def test_a_block_for_the_interpreter_is_refused():
    kernels = kernels_of(["with numba.objmode(r='float64'):\n        r = float(str(a))"])
    with pytest.raises(MbdError, match="case0 needs the Python interpreter"):
        compiled(kernels, memory(0)[1].dtype)


def large_model(allocates):
    """Enough kernels to be cut into units, around one that may allocate."""
    source = "import numpy as np\n@kernel\ndef k0(m, allocates):\n"
    source += "    if allocates:\n        m.result = np.zeros(m.numbers[0]).sum()\n"
    source += "    m.x[m.numbers[0]] += m.x[m.numbers[1]]\n" * 60
    source += "".join(f"@kernel\ndef k{k}(m, on):\n    m.scalar += {k}\n" for k in range(1, 160))
    calls = "".join(f"    k{k}(m, {allocates})\n" for k in range(160))
    namespace = {"kernel": kernel, "__name__": "large"}
    exec(f"{source}@kernel\ndef run(m):\n{calls}", namespace)
    return {"run": namespace["run"]}


def test_a_large_model_is_refused_only_for_what_it_can_reach():
    record, directory = memory(0)
    with pytest.raises(MbdError, match="large.k0 cannot be made native: it allocates memory"):
        compiled(large_model(True), directory.dtype)
    kernels, (expected, _) = large_model(False), memory(0)
    assert compiled(kernels, directory.dtype).run(record.ctypes.data, 0) == 0
    interpreted(kernels["run"])(Fields(expected[0]))
    assert record.tobytes() == expected.tobytes()
