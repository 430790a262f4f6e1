"""A row's diagonal block of the Delassus matrix, as tuples, and the factors of its friction."""

from typing import TypeAlias

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.constraints import Axial
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, TWIST, Row
from mbdcore.numerics.vectors import Vector, add_scaled, dot, load

Symmetric: TypeAlias = tuple[Vector, Vector]
"""Of 3 × 3: the diagonal, and the entries 21, 31 and 32. As factors L D Lᵀ: D⁻¹, and those of L."""
Block: TypeAlias = tuple[float, Vector, Symmetric]
"""Of the Delassus matrix: the normal's mobility, its coupling to friction, and friction's W."""


@kernel
def block_of(row: Row) -> Block:
    w = row.delassus
    diagonal = w[TANGENT, TANGENT], w[TANGENT + 1, TANGENT + 1], w[TWIST, TWIST]
    lower = w[TANGENT + 1, TANGENT], w[TWIST, TANGENT], w[TWIST, TANGENT + 1]
    return w[NORMAL, NORMAL], load(w[NORMAL], TANGENT), (diagonal, lower)


@kernel
def block_times(block: Block, impulses: Axial) -> Axial:
    """The speeds that a row's own impulses give it."""
    mobility, coupling, w = block
    normal, rubbing = impulses
    return mobility * normal + dot(coupling, rubbing), add_scaled(
        symmetric_times(w, rubbing), normal, coupling
    )


@kernel
def symmetric_times(w: Symmetric, p: Vector) -> Vector:
    d, lower = w
    return (
        d[0] * p[0] + lower[0] * p[1] + lower[1] * p[2],
        lower[0] * p[0] + d[1] * p[1] + lower[2] * p[2],
        lower[1] * p[0] + lower[2] * p[1] + d[2] * p[2],
    )


@kernel
def trace_of(w: Symmetric) -> float:
    return w[0][0] + w[0][1] + w[0][2]


@kernel
def factorize(w: Symmetric, shift: float) -> Symmetric:
    """Eliminating without fractions leaves three divisions that need not wait for each other."""
    d, lower = w
    pivot = d[0] + shift
    minor = pivot * (d[1] + shift) - lower[0] * lower[0]
    mixed = pivot * lower[2] - lower[0] * lower[1]
    last = (pivot * (d[2] + shift) - lower[1] * lower[1]) * minor - mixed * mixed
    first, second = 1.0 / pivot, 1.0 / minor
    inverse = first, pivot * second, pivot * minor / last
    return inverse, (lower[0] * first, lower[1] * first, mixed * second)


@kernel
def forward(factors: Symmetric, x: Vector) -> Vector:
    """L⁻¹ x"""
    lower = factors[1]
    second = x[1] - lower[0] * x[0]
    return x[0], second, x[2] - lower[1] * x[0] - lower[2] * second


@kernel
def divided(factors: Symmetric, y: Vector) -> Vector:
    """D⁻¹ y"""
    return factors[0][0] * y[0], factors[0][1] * y[1], factors[0][2] * y[2]


@kernel
def backward(factors: Symmetric, y: Vector) -> Vector:
    """L⁻ᵀ D⁻¹ y"""
    lower, z = factors[1], divided(factors, y)
    second = z[1] - lower[2] * z[2]
    return z[0] - lower[1] * z[2] - lower[0] * second, second, z[2]
