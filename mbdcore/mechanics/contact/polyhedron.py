"""A convex polyhedron that planes can cut, and the integrals over its part below a plane.

Three edges meet at every vertex, and faces are found by walking along them, as in Powell and Abel's
exact remeshing (2015). Half-edge 4 v + j, for j below 3, leaves vertex v: dividing by 4 is quick.
A walk always closes, whatever rounding does to the vertices.

The height of a point x above a plane is `normal · x + offset`.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Struct
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, cross, dot, scale, sub

VERTICES = 1024
_TETRAHEDRON = (6, 14, 8, 0, 10, 12, 0, 0, 2, 13, 4, 0, 5, 9, 1, 0)


class Polyhedron(Struct):
    count: int
    coordinates: Annotated[Floats, (3, VERTICES)]
    twins: Annotated[NDArray[np.uint16], 4 * VERTICES]  # the half-edge that leads back


class Immersion(Struct):
    """How a polyhedron lies to the plane that `immerse` was last given."""

    count: int
    below: Annotated[NDArray[np.uint16], VERTICES]  # in rising order
    heights: Annotated[Floats, VERTICES]
    walked: Annotated[NDArray[np.uint8], 4 * VERTICES]


@kernel
def vertex(shape: Polyhedron, index: int) -> Vector:
    """Its coordinates."""
    return shape.coordinates[0, index], shape.coordinates[1, index], shape.coordinates[2, index]


@kernel
def _put(shape: Polyhedron, index: int, point: Vector) -> None:
    shape.coordinates[0, index], shape.coordinates[1, index], shape.coordinates[2, index] = point


@kernel
def _next(edge: int) -> int:
    """The half-edge by which a face leaves the vertex that it entered against `edge`."""
    return edge - 2 if edge % 4 == 2 else edge + 1


@kernel
def enclose_ball(shape: Polyhedron, radius: float) -> None:
    """Make `shape` a tetrahedron around this ball about the origin, to cut any other from."""
    shape.count, size = 4, 2.0 * radius
    for i in range(4):
        x, y = size if i < 2 else -size, -size if i % 2 else size
        _put(shape, i, (x, y, x * y / size))
    for edge in range(16):
        shape.twins[edge] = _TETRAHEDRON[edge]


@kernel
def copy_polyhedron(source: Polyhedron, target: Polyhedron) -> None:
    """Copy the vertices in use."""
    target.count = source.count
    for i in range(source.count):
        _put(target, i, vertex(source, i))
    for edge in range(4 * source.count):
        target.twins[edge] = source.twins[edge]


@kernel
def immerse(
    shape: Polyhedron, immersion: Immersion, normal: Vector, offset: float
) -> tuple[float, Vector]:
    """Fill in `immersion` for a plane. Gives the height of the lowest vertex, and that vertex."""
    count, least, lowest = 0, math.inf, 0
    for i in range(shape.count):
        immersion.heights[i] = height = dot(normal, vertex(shape, i)) + offset
        if height < least:
            least, lowest = height, i
        if height < 0.0:
            immersion.below[count] = i
            count += 1
    immersion.count = count
    return least, vertex(shape, lowest)


@kernel
def lift(shape: Polyhedron, immersion: Immersion, rise: float) -> None:
    """As `immerse` would for the same plane with an offset that is larger by `rise`."""
    count = 0
    for i in range(shape.count):
        immersion.heights[i] += rise
    for j in range(immersion.count):
        immersion.below[count] = immersion.below[j]
        count += immersion.heights[immersion.below[j]] < 0.0
    immersion.count = count


@kernel
def _crossing(shape: Polyhedron, immersion: Immersion, below: int, above: int) -> Vector:
    start, depth = vertex(shape, below), -immersion.heights[below]
    part = depth / (depth + immersion.heights[above])
    return add_scaled(start, part, sub(vertex(shape, above), start))


@kernel
def cut(shape: Polyhedron, immersion: Immersion) -> bool:
    """Remove what is immersed. False, and no change, if there is no room for the new vertices."""
    old, twins, crossings = shape.count, shape.twins, 0
    for i in range(3 * immersion.count):
        crossings += immersion.heights[twins[4 * immersion.below[i // 3] + i % 3] // 4] >= 0.0
    if old + crossings > VERTICES or crossings == 0:
        return crossings == 0
    for i in range(3 * immersion.count):
        edge = 4 * immersion.below[i // 3] + i % 3
        back, new = twins[edge], 4 * shape.count
        if immersion.heights[back // 4] >= 0.0:
            _put(shape, shape.count, _crossing(shape, immersion, edge // 4, back // 4))
            twins[new], twins[back], twins[edge], twins[new + 1] = back, new, new, edge
            shape.count += 1
    for i in range(old, shape.count):  # join it to the new vertex where its face comes up again
        edge = _next(twins[4 * i + 1])
        while twins[edge] < 4 * old:
            edge = _next(twins[edge])
        twins[4 * i + 1], twins[twins[edge] + 2] = twins[edge] + 2, 4 * i + 1
    for i in range(immersion.count - 1, -1, -1):
        shape.count -= 1
        hole, last = int(np.int64(immersion.below[i])), shape.count
        _put(shape, hole, vertex(shape, last))
        for j in range(3 if hole != last else 0):
            back = twins[4 * last + j]
            twins[4 * hole + j], twins[back] = back, 4 * hole + j
    return True


@kernel
def integrate(
    shape: Polyhedron, immersion: Immersion, normal: Vector, origin: Vector, has_radii: bool
) -> tuple[float, Vector, float, float, float]:
    """Sum the tetrahedra from `origin`, a point of the plane, to the immersed faces.

    Gives the immersed volume and its first moment about `origin`. Then, of the section in the
    plane: the area and, if it `has_radii`, the square of its polar radius of gyration and roughly
    that of its least one.
    """
    volume, moment, area, first_moment = 0.0, ZERO, 0.0, ZERO
    squares, products, twins, heights = ZERO, ZERO, shape.twins, immersion.heights
    for i in range(immersion.count):
        for j in range(3):
            immersion.walked[4 * immersion.below[i] + j] = 0
    unwalked = 3 * immersion.count
    for turn in range(2):  # the faces that cross the plane, then those that lie wholly below it
        for i in range(immersion.count):
            if unwalked == 0:
                break
            start = int(np.int64(immersion.below[i]))
            for entry in range(4 * start, 4 * start + 3):
                before, edge = twins[entry] // 4, _next(entry)
                if immersion.walked[edge] or (turn == 0 and heights[before] < 0.0):
                    continue
                first = last = sub(vertex(shape, start), origin)
                if turn == 0:
                    first = sub(_crossing(shape, immersion, start, before), origin)
                while not immersion.walked[edge]:
                    immersion.walked[edge], ahead = 1, twins[edge] // 4
                    point, unwalked = vertex(shape, ahead), unwalked - 1
                    if heights[ahead] < 0.0:
                        edge = _next(twins[edge])
                    else:
                        point = _crossing(shape, immersion, edge // 4, ahead)
                    point = sub(point, origin)
                    part = dot(first, cross(last, point))
                    moment = add_scaled(moment, part, add(add(first, last), point))
                    volume, last = volume + part, point
                if turn == 0:
                    part, both = dot(normal, cross(first, last)), add(first, last)
                    area, first_moment = area + part, add_scaled(first_moment, part, both)
                    if has_radii:  # of a triangle: a aᵀ + b bᵀ + (a + b)(a + b)ᵀ
                        squares, products = _add_square(squares, products, 1.5 * part, both)
                        squares, products = _add_square(
                            squares, products, 0.5 * part, sub(first, last)
                        )
    if not (area > 0.0 and has_radii):
        return volume / 6.0, scale(1.0 / 24.0, moment), 0.5 * max(area, 0.0), 0.0, 0.0
    s, p = _add_square(squares, products, -12.0 / (9.0 * area), first_moment)
    trace = max(s[0] + s[1] + s[2], 1e-300)
    minors = max(s[0] * s[1] + s[1] * s[2] + s[2] * s[0] - dot(p, p), 0.0)
    polar = trace / (12.0 * area)
    least = min(2.0 * minors / trace, trace) / (12.0 * area)
    return volume / 6.0, scale(1.0 / 24.0, moment), 0.5 * area, polar, least


@kernel
def _add_square(squares: Vector, products: Vector, w: float, a: Vector) -> tuple[Vector, Vector]:
    """Add w a aᵀ to a symmetric matrix, given by its diagonal and its other three entries."""
    return (
        add_scaled(squares, w, (a[0] * a[0], a[1] * a[1], a[2] * a[2])),
        add_scaled(products, w, (a[0] * a[1], a[1] * a[2], a[2] * a[0])),
    )
