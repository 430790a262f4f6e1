"""Linear algebra on caller-owned arrays, for kernels that may not call LAPACK.

A band holds the lower triangle of a symmetric matrix: `band[i, d]` is the entry in row i and
column i - d. The band routines serve real and complex symmetric matrices alike.
"""

import math
from typing import Any, TypeAlias

from numpy.typing import NDArray

from mbdcore.kernel.jit import Floats, kernel

HALF_WIDTH = 3
Numbers: TypeAlias = NDArray[Any]
"""Real or complex."""


@kernel
def multiply_band(band: Floats, x: Floats, product: Floats) -> None:
    for i in range(len(x)):
        total = band[i, 0] * x[i]
        for d in range(1, min(i, HALF_WIDTH) + 1):
            total += band[i, d] * x[i - d]
            product[i - d] += band[i, d] * x[i]
        product[i] = total


@kernel
def factor_band(band: Numbers) -> None:
    """L D Lᵀ in place, with the reciprocals of D on the diagonal."""
    for i in range(len(band)):
        reach = min(i, HALF_WIDTH)
        for d in range(reach, 0, -1):  # first L D, column by column
            for e in range(d + 1, reach + 1):
                band[i, d] -= band[i, e] * band[i - d, e - d]
        pivot = band[i, 0]
        for d in range(1, reach + 1):
            multiplier = band[i, d] * band[i - d, 0]
            pivot -= multiplier * band[i, d]
            band[i, d] = multiplier
        band[i, 0] = pivot.conjugate() * (1.0 / (pivot.real**2 + pivot.imag**2))


@kernel
def forward_band(factor: Numbers, x: Numbers, first: int, end: int) -> None:
    """x ← L⁻¹ x, for an x that is zero before `first` and is needed up to `end`."""
    for i in range(first, end):
        total = x[i]
        for d in range(min(i - first, HALF_WIDTH), 0, -1):
            total -= factor[i, d] * x[i - d]
        x[i] = total


@kernel
def backward_band(factor: Numbers, x: Numbers) -> None:
    """x ← L⁻ᵀ D⁻¹ x."""
    for i in range(len(x) - 1, -1, -1):
        total = x[i] * factor[i, 0]
        for d in range(min(len(x) - 1 - i, HALF_WIDTH), 0, -1):
            total -= factor[i + d, d] * x[i + d]
        x[i] = total


@kernel
def diagonalize(matrix: Floats, vectors: Floats) -> None:
    """Jacobi's method: turn a symmetric matrix diagonal, and the columns of `vectors` with it."""
    size = len(matrix)
    for _ in range(30):
        done = True
        for p in range(size):
            for q in range(p + 1, size):
                off = matrix[p, q]
                if abs(off) <= 1e-15 * math.sqrt(abs(matrix[p, p] * matrix[q, q])):
                    continue
                done = False
                ratio = 0.5 * (matrix[q, q] - matrix[p, p]) / off
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1.0 + ratio * ratio))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                first, second = matrix[p, p] - tangent * off, matrix[q, q] + tangent * off
                _rotate_columns(matrix, p, q, cosine, tangent * cosine)
                _rotate_columns(vectors, p, q, cosine, tangent * cosine)
                for k in range(size):
                    matrix[p, k], matrix[q, k] = matrix[k, p], matrix[k, q]
                matrix[p, p], matrix[q, q], matrix[p, q], matrix[q, p] = first, second, 0.0, 0.0
        if done:
            return


@kernel
def _rotate_columns(matrix: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    for k in range(len(matrix)):
        left, right = matrix[k, p], matrix[k, q]
        matrix[k, p], matrix[k, q] = cosine * left - sine * right, sine * left + cosine * right


@kernel
def factor_cholesky(matrix: Floats, size: int) -> int:
    """L Lᵀ of the leading block, in its lower triangle. Gives the row that fails, or -1."""
    for i in range(size):
        original = matrix[i, i]
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = total / matrix[j, j]
            elif total > 1e-14 * original > 0.0:
                matrix[i, i] = math.sqrt(total)
            else:
                return i
    return -1


@kernel
def solve_cholesky(factor: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        total = x[i]
        for k in range(i):
            total -= factor[i, k] * x[k]
        x[i] = total / factor[i, i]
    for i in range(size - 1, -1, -1):  # along the rows of L, which lie together in memory
        value = x[i] = x[i] / factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * value


@kernel
def factor_lu(matrix: Floats, size: int) -> int:
    """L U of the leading block, without pivoting. Gives the first pivot not above 0, or -1."""
    for i in range(size):
        if not matrix[i, i] > 0.0:
            return i
        for row in range(i + 1, size):
            matrix[row, i] /= matrix[i, i]
            add_multiple(matrix[row, i + 1 : size], -matrix[row, i], matrix[i, i + 1 : size])
    return -1


@kernel
def solve_lu(factor: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        x[i] -= inner(factor[i, :i], x)
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - inner(factor[i, i + 1 : size], x[i + 1 :])) / factor[i, i]


@kernel
def inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def fill(a: Floats, value: float) -> None:
    for i in range(len(a)):
        a[i] = value


@kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]
