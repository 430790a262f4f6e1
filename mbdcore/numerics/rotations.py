"""3 × 3 matrices as tuples of rows, and unit quaternions (w, x, y, z)."""

import math
from typing import TypeAlias

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.numerics.vectors import Vector, add, add_scaled, cross, dot, load, norm, scale, store

Matrix: TypeAlias = tuple[Vector, Vector, Vector]
Quaternion: TypeAlias = tuple[float, float, float, float]


@kernel
def load_matrix(array: Floats) -> Matrix:
    return load(array[0]), load(array[1]), load(array[2])


@kernel
def store_matrix(array: Floats, a: Matrix) -> None:
    store(array[0], a[0])
    store(array[1], a[1])
    store(array[2], a[2])


@kernel
def load_symmetric(s: Floats) -> Matrix:
    """From xx, yy, zz, xy, xz, yz."""
    return (s[0], s[3], s[4]), (s[3], s[1], s[5]), (s[4], s[5], s[2])


@kernel
def store_symmetric(s: Floats, a: Matrix) -> None:
    s[0], s[1], s[2], s[3], s[4], s[5] = a[0][0], a[1][1], a[2][2], a[0][1], a[0][2], a[1][2]


@kernel
def transposed(a: Matrix) -> Matrix:
    return (a[0][0], a[1][0], a[2][0]), (a[0][1], a[1][1], a[2][1]), (a[0][2], a[1][2], a[2][2])


@kernel
def trace(a: Matrix) -> float:
    return a[0][0] + a[1][1] + a[2][2]


@kernel
def times(a: Matrix, v: Vector) -> Vector:
    return dot(a[0], v), dot(a[1], v), dot(a[2], v)


@kernel
def product(a: Matrix, b: Matrix) -> Matrix:
    columns = transposed(b)
    return times(columns, a[0]), times(columns, a[1]), times(columns, a[2])


@kernel
def rotated_tensor(rotation: Matrix, a: Matrix) -> Matrix:
    """R a Rᵀ for a symmetric a, in three quarters of the operations of two products.

    No rotation changes a multiple of the identity. Without zz times that, a is u xᵀ + v yᵀ plus its
    transpose, for the first two axes x and y.
    """
    inline()
    (x, y, z), zz = transposed(rotation), a[2][2]
    u = add_scaled(add_scaled(scale(0.5 * (a[0][0] - zz), x), a[0][1], y), a[0][2], z)
    v = add_scaled(scale(0.5 * (a[1][1] - zz), y), a[1][2], z)
    h = plus_outer((scale(u[0], x), scale(u[1], x), scale(u[2], x)), v, y)
    xx, yy, zz = 2.0 * h[0][0] + zz, 2.0 * h[1][1] + zz, 2.0 * h[2][2] + zz
    xy, xz, yz = h[0][1] + h[1][0], h[0][2] + h[2][0], h[1][2] + h[2][1]
    return (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)


@kernel
def plus(a: Matrix, b: Matrix) -> Matrix:
    return add(a[0], b[0]), add(a[1], b[1]), add(a[2], b[2])


@kernel
def plus_outer(a: Matrix, u: Vector, v: Vector) -> Matrix:
    """a + u vᵀ"""
    return add_scaled(a[0], u[0], v), add_scaled(a[1], u[1], v), add_scaled(a[2], u[2], v)


@kernel
def rows_crossed(r: Vector, a: Matrix) -> Matrix:
    """r × each row, which is -a r̃, or the transpose of r̃ aᵀ."""
    return cross(r, a[0]), cross(r, a[1]), cross(r, a[2])


@kernel
def diagonal_and_skew(diagonal: float, v: Vector) -> Matrix:
    return (diagonal, -v[2], v[1]), (v[2], diagonal, -v[0]), (-v[1], v[0], diagonal)


@kernel
def about_axis(axis: Vector, sine: float, cosine: float) -> Matrix:
    return plus_outer(diagonal_and_skew(cosine, scale(sine, axis)), scale(1.0 - cosine, axis), axis)


@kernel
def turned_about_own(a: Matrix, axis: int, sine: float, cosine: float) -> Matrix:
    """a times a rotation about x, y or z, for an `axis` of 0, 1 or 2."""
    x, y, z = transposed(a)
    if axis == 0:
        y, z = add_scaled(scale(cosine, y), sine, z), add_scaled(scale(cosine, z), -sine, y)
    elif axis == 1:
        z, x = add_scaled(scale(cosine, z), sine, x), add_scaled(scale(cosine, x), -sine, z)
    else:
        x, y = add_scaled(scale(cosine, x), sine, y), add_scaled(scale(cosine, y), -sine, x)
    return transposed((x, y, z))


@kernel
def load_quaternion(array: Floats, start: int) -> Quaternion:
    w, x, y, z = array[start], array[start + 1], array[start + 2], array[start + 3]
    factor = 1.0 / math.sqrt(w * w + x * x + y * y + z * z)
    return factor * w, factor * x, factor * y, factor * z


@kernel
def store_quaternion(array: Floats, q: Quaternion, start: int) -> None:
    array[start], array[start + 1], array[start + 2], array[start + 3] = q


@kernel
def composed(p: Quaternion, q: Quaternion) -> Quaternion:
    u, v = (p[1], p[2], p[3]), (q[1], q[2], q[3])
    x, y, z = add_scaled(add_scaled(cross(u, v), p[0], v), q[0], u)
    return p[0] * q[0] - dot(u, v), x, y, z


@kernel
def matrix_of(q: Quaternion) -> Matrix:
    v = q[1], q[2], q[3]
    start = diagonal_and_skew(2.0 * q[0] * q[0] - 1.0, scale(2.0 * q[0], v))
    return plus_outer(start, scale(2.0, v), v)


@kernel
def from_rotation_vector(rotation: Vector) -> Quaternion:
    angle = norm(rotation)
    x, y, z = scale(math.sin(0.5 * angle) / angle if angle > 0.0 else 0.5, rotation)
    return math.cos(0.5 * angle), x, y, z


@kernel
def rotation_vector(q: Quaternion) -> Vector:
    """Of at most half a turn."""
    v = q[1], q[2], q[3]
    sine = norm(v)
    factor = 2.0 * math.atan2(sine, abs(q[0])) / sine if sine > 0.0 else 0.0
    return scale(math.copysign(factor, q[0]), v)


@kernel
def quaternion_of(a: Matrix) -> Quaternion:
    """Shepperd's method: work from the largest component. The first is never negative."""
    xx, yy, zz = a[0][0], a[1][1], a[2][2]
    wx, wy, wz = a[2][1] - a[1][2], a[0][2] - a[2][0], a[1][0] - a[0][1]
    xy, xz, yz = a[0][1] + a[1][0], a[0][2] + a[2][0], a[1][2] + a[2][1]
    largest = max(xx + yy + zz, xx, yy, zz)
    if largest == xx + yy + zz:
        q = 1.0 + xx + yy + zz, wx, wy, wz
    elif largest == xx:
        q = wx, 1.0 + xx - yy - zz, xy, xz
    elif largest == yy:
        q = wy, xy, 1.0 - xx + yy - zz, yz
    else:
        q = wz, xz, yz, 1.0 - xx - yy + zz
    factor = math.copysign(1.0 / math.sqrt(q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2), q[0])
    return factor * q[0], factor * q[1], factor * q[2], factor * q[3]


@kernel
def tangents_of(normal: Vector) -> tuple[Vector, Vector]:
    first = cross((0.0, 1.0, 0.0) if abs(normal[1]) < 0.9 else (0.0, 0.0, 1.0), normal)
    first = scale(1.0 / norm(first), first)
    return first, cross(normal, first)
