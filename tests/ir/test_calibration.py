"""Tests of the numerical accuracy of the calibration operators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.helpers import FLOAT_DTYPES
from tests.internals import apply_isotonic_calibrators, apply_sigmoid_to_log_odds


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("seed", range(5))
def test_isotonic_calibrator_any_knot_spacing_matches_interp(
    instruction_set, dtype, seed
):
    rng = np.random.default_rng(seed)
    tables, columns = [], []
    for n_knots in (1, 2, *rng.integers(3, 300, 17)):
        knots = rng.normal(size=n_knots) ** rng.choice([1, 3, 9]) + rng.choice([0, 50])
        knots = np.unique(knots.astype(dtype))
        tables.append((knots, np.sort(rng.random(len(knots))).astype(dtype)))
        points = np.r_[knots, np.nextafter(knots, np.inf), knots * 1.01, -1e30, 1e30]
        columns.append(rng.choice(points, 200).astype(dtype))
    expected = [np.interp(x, *table) for x, table in zip(columns, tables, strict=True)]
    actual = apply_isotonic_calibrators(tables, np.column_stack(columns))
    assert_allclose(actual.T, expected, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_sigmoid_calibrator_log_odds_round_trip_is_accurate(instruction_set, dtype):
    eps = np.finfo(dtype).eps
    small_values = np.geomspace(eps, 0.5, 999)
    expected = np.c_[small_values, 1 - small_values].astype(dtype)
    assert_allclose(apply_sigmoid_to_log_odds(expected), expected, rtol=50 * eps)
