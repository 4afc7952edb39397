import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tnexp.contraction.pointers import at
from tnexp.contraction.products import ADD, CONJUGATE_ALL, CONJUGATE_X, Axis, dot, matmul, multiply

TYPES = st.sampled_from([float, complex])


@numba.njit
def picked_product(out, out_rows, x, x_rows, x_columns, y, y_rows, width, options):
    matmul(
        at(out, 0), Axis(at(out_rows, 0), len(out_rows), out.shape[1]),
        at(x, 0), Axis(at(x_rows, 0), len(x_rows), x.shape[1]),
        Axis(at(x_columns, 0), len(x_columns), 1),
        at(y, 0), Axis(at(y_rows, 0), len(y_rows), y.shape[1]), width, options,
    )  # fmt: skip


@numba.njit
def short_products(out, x, y, count, add):
    multiply(at(out[0], 0), at(x, 0), at(y, 0), count, add)
    multiply(at(out[1], 0), x[0], at(y, 0), count, add)
    return dot(at(x, 0), at(y, 0), count)


def noise(rng, dtype, *shape):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype is complex else 0)


@given(TYPES, st.integers(1, 19), st.integers(1, 9), st.integers(1, 70), st.integers(0, 7))
@example(float, 9, 300, 33, 0)
@example(complex, 5, 129, 17, CONJUGATE_X + CONJUGATE_ALL)
def test_matmul_is_numpys_and_writes_nothing_else(dtype, rows, terms, width, options):
    rng = np.random.default_rng(0)
    out, x, y = (noise(rng, dtype, *shape) for shape in [(25, 73), (7, 11), (13, 71)])
    out_rows = rng.permutation(25)[:rows].astype(np.uint32)
    x_rows, x_columns, y_rows = (
        rng.integers(most, size=count, dtype=np.uint32)
        for most, count in [(7, rows), (11, terms), (13, terms)]
    )
    factor, expected = x[x_rows][:, x_columns], out.copy()
    product = (factor.conj() if options & CONJUGATE_X else factor) @ y[y_rows, :width]
    expected[out_rows, :width] *= options & ADD
    expected[out_rows, :width] += product.conj() if options & CONJUGATE_ALL else product
    picked_product(out, out_rows, x, x_rows, x_columns, y, y_rows, width, options)
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-11)


@given(TYPES, st.integers(1, 26), st.booleans())
def test_short_products_read_and_write_only_their_entries(dtype, count, add):
    rng = np.random.default_rng(0)
    out, (x, y) = noise(rng, dtype, 2, 40), noise(rng, dtype, 2, 40)
    x[count:] = y[count:] = np.nan
    expected = out.copy()
    expected[:, :count] = add * out[:, :count] + np.array([x * y, x[0] * y])[:, :count]
    assert short_products(out, x, y, count, add) == pytest.approx(x[:count] @ y[:count])
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("features", ["+sse2", "+sse2,+avx"])
def test_narrower_vectors_give_the_same_products(features):
    if features.split(",")[-1] not in numba.core.codegen.get_host_cpu_features().split(","):
        pytest.skip("this processor lacks them")
    env = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not narrower"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
