import numpy as np
import pytest

from mbdcore.numerics.cubics import first_root


@np.errstate(divide="ignore")
def test_the_first_root_is_numpys_also_where_the_cubic_dips_and_comes_back():
    random, dips = np.random.default_rng(0), 0
    for _ in range(2000):
        terms = np.array([random.uniform(0, 0.3), *random.normal(size=3) * [2, 4, 4]])
        terms[3] *= random.random() < 0.8
        cubic, end = np.polynomial.Polynomial(terms).trim(), random.uniform(0.2, 1)
        first = min([end, *(x.real for x in cubic.roots() if x.imag == 0 and x.real > 0)])
        assert first_root.py_func(*terms, end) == pytest.approx(first, abs=1e-9)
        dips += first < end and cubic(end) > 0
    assert dips > 50
