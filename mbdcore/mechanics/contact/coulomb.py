"""The impulses of one row, solved directly.

With W the block of the Delassus matrix for friction, and u the slip without it, the impulse of
maximum dissipation solves (W + s I) p = -u. The shift s is 0 if the row sticks, and otherwise puts
p on the friction limit. For a given s the normal's law is linear too, so s is the only unknown.
"""

import math

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.block import (
    Block,
    backward,
    block_of,
    divided,
    factorize,
    forward,
    symmetric_times,
    trace_of,
)
from mbdcore.mechanics.contact.constraints import Axial
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, Row
from mbdcore.numerics.vectors import (
    ZERO,
    add,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    scale,
    sub,
)

DEPENDENT = 1e-4
"""A normal that keeps less of its mobility while friction holds is not solved for with it."""


@kernel
def within_bounds(row: Row, normal: float) -> float:
    return min(max(normal, row.lower), row.upper)


@kernel
def solve_row(row: Row, block: Block, speeds: Axial, is_relaxed: bool) -> tuple[Axial, bool]:
    """The impulses that meet a row's laws, from its speeds without them; and whether they do.

    `row.impulse` is the guess. If the normal depends on the axes of friction, it takes only a step
    of Gauss-Seidel from there, and half of one if it `is_relaxed`.
    """
    out_of_line()
    mobility, coupling, w = block
    mobility += row.compliance
    goal = row.target + row.compliance * row.preload - speeds[0]
    rubbing, is_fixed = load(row.impulse, TANGENT), row.lower == row.upper
    wanted, shift = sub(load(row.slip_target), speeds[1]), 0.0
    rubs = row.friction > 0.0 and not row.slides
    is_pressed = row.lower > 0.0 if is_fixed else goal > 0.0
    if rubs and is_pressed and not (row.sticks or is_relaxed):
        # A row that slid mostly slides on. The faster it does, the less friction turns its slip.
        rest = rubbing if dot(rubbing, rubbing) > 0.0 else wanted
        for _ in range(6):
            ratio = scale(row.friction / norm(rest), rest)
            sliding = mobility + dot(coupling, ratio)
            if not sliding > 0.1 * mobility:
                break
            normal = row.lower if is_fixed else min(goal / sliding, row.upper)
            rest = add_scaled(wanted, -normal, add(coupling, symmetric_times(w, ratio)))
            along, aside = dot(rest, ratio), cross(rest, ratio)
            if along > 0.0 and dot(aside, aside) <= 1e-20 * along * along:
                return (normal, scale(normal, ratio)), True
            shift = max(along / (row.friction * row.friction * normal), 0.0)
            if not shift > 16.0 * trace_of(w):
                break
    stepped = row.lower
    if not is_fixed:
        stepped = within_bounds(row, (goal - dot(coupling, rubbing)) / mobility)
    is_exact = is_fixed or not is_relaxed
    if not is_exact:
        stepped, is_fixed = 0.5 * (stepped + row.impulse[NORMAL]), True
        is_pressed = stepped > 0.0
    if not rubs:
        return (stepped, rubbing), is_exact
    # Strong friction can keep a contact wedged that would open without it.
    if not is_pressed and (is_fixed or row.impulse[NORMAL] == 0.0):
        return (0.0, ZERO), is_exact
    normal, low, high = stepped, -1.0, math.inf
    for _ in range(40):
        factors = factorize(w, shift)
        free, coupled = forward(factors, wanted), forward(factors, coupling)
        weighed, give = divided(factors, coupled), 0.0
        if not is_fixed:
            left = mobility - dot(coupled, weighed)
            if left > DEPENDENT * row.delassus[NORMAL, NORMAL]:
                normal, give = (goal - dot(weighed, free)) / left, 1.0 / left
                if normal > row.upper:
                    normal, give = row.upper, 0.0
            else:
                normal, is_pressed, is_fixed, is_exact = stepped, stepped > 0.0, True, False
                low, high = -1.0, math.inf
        rubbing = backward(factors, add_scaled(free, -normal, coupled))
        square, limit = dot(rubbing, rubbing), row.friction * normal
        excess, slack = square - limit * abs(limit), 2e-10 * limit * limit
        if excess <= slack and (shift == 0.0 or excess >= -slack):
            row.sticks = shift == 0.0
            return (normal, rubbing), is_exact
        if not is_pressed:
            return (0.0, ZERO), is_exact
        # Newton's method on limit / |p|, which is linear in s for slip in a plane.
        back = forward(factors, rubbing)
        lever = dot(weighed, back)
        shrinking = dot(back, divided(factors, back)) + lever * lever * give
        slope = row.friction * lever * give * square + limit * shrinking
        change = (math.sqrt(square) - limit) * square / slope
        if abs(change) <= 1e-15 * trace_of(w):
            break
        low, high = (shift, high) if excess > 0.0 else (low, shift)
        shift = max(shift + change, 0.0)
        if not low < shift < high:
            shift = max(0.5 * (low + high), 0.0) if high < math.inf else 2.0 * low + trace_of(w)
    normal = max(normal, 0.0)
    length, limit = norm(rubbing), row.friction * normal
    if not math.isfinite(length):
        return (stepped, ZERO), False
    return (normal, scale(limit / length, rubbing) if length > limit else rubbing), is_exact


@kernel
def slides_on(row: Row, normal: float) -> bool:
    """Whether it slips far too fast for this normal impulse and its friction to stop or turn it."""
    slip = load(row.speed_before, TANGENT)
    reach = 8.0 * trace_of(block_of(row)[2]) * (row.friction + 1.0) * normal
    return dot(slip, slip) > reach * reach
