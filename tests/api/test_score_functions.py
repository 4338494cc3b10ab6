"""Tests of the functions on score arrays, against the reference implementations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ovx
from tests.helpers import (
    CLASS_COUNTS,
    DENSE_LAYOUTS,
    FLOAT_DTYPES,
    ROW_COUNTS,
    assert_scores_close,
    make_exact_floats,
)
from tests.reference import scores as reference


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_tally_votes_matches_reference(instruction_set, dtype):
    rng = np.random.default_rng(0)
    for n_classes in [2, 3, 5, 12, 13, 17, 40]:
        for n_rows in rng.choice(ROW_COUNTS, 3):
            scores = make_exact_floats(
                rng, n_rows, n_classes * (n_classes - 1) // 2, dtype=dtype
            )
            expected = np.array(reference.tally_votes(scores.tolist()))
            assert_scores_close(ovx.tally_votes(scores), expected, 1e-15)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("scale", [1, 50, 1e4, 1e30])
def test_normalize_scores_matches_reference(instruction_set, dtype, scale):
    rng = np.random.default_rng(1)
    for n_classes in [1, 2, *CLASS_COUNTS]:
        shape = rng.choice(ROW_COUNTS), n_classes
        scores = (scale * (rng.normal(size=shape) - 2)).astype(dtype)
        expected = np.array(reference.normalize_scores(scores.tolist()), dtype)
        tolerance = 1e-5 if dtype is np.float32 else 1e-13
        assert_scores_close(ovx.normalize_scores(scores), expected, tolerance)


def test_normalize_scores_small_probabilities_keep_relative_accuracy(instruction_set):
    scores = np.c_[np.linspace(-600, 30, 500), np.zeros(500)]
    expected = reference.normalize_scores(scores.tolist())
    assert_allclose(ovx.normalize_scores(scores), expected, rtol=1e-12)


def test_score_functions_extreme_values_do_not_overflow(instruction_set):
    max_float = np.finfo(float).max
    assert_array_equal(
        ovx.normalize_scores([[-max_float, -max_float], [max_float, -max_float]]),
        [[0.5] * 2, [1, 0]],
    )
    assert_allclose(ovx.tally_votes([[max_float] * 3]), [[-1 / 3, 1, 7 / 3]])


@pytest.mark.parametrize("n_classes", [2, 3, 7, 13])
def test_couple_probabilities_matches_reference(instruction_set, n_classes):
    rng = np.random.default_rng(2)
    probabilities = rng.random((37, n_classes * (n_classes - 1) // 2))
    probabilities[:12] = probabilities[:12].round()
    expected = np.array(reference.couple_probabilities(probabilities.tolist()))
    assert_scores_close(ovx.couple_probabilities(probabilities), expected)


def test_couple_probabilities_consistent_input_recovers_distribution():
    probabilities = np.random.default_rng(3).dirichlet(np.ones(30), 20)
    i, j = np.triu_indices(30, 1)
    pairwise_probabilities = probabilities[:, j] / (
        probabilities[:, j] + probabilities[:, i]
    )
    assert_allclose(
        ovx.couple_probabilities(pairwise_probabilities), probabilities, atol=1e-12
    )


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize(
    "function", [ovx.tally_votes, ovx.normalize_scores, ovx.couple_probabilities]
)
def test_score_functions_any_layout_gives_same_result(function, layout):
    scores = np.random.default_rng(4).random((113, 78))
    assert_array_equal(function(DENSE_LAYOUTS[layout](scores)), function(scores))


@pytest.mark.parametrize(
    ("function", "scores", "message"),
    [
        (ovx.tally_votes, [[1, 2]], "K classes need"),
        (ovx.tally_votes, [[1, np.nan, 2]], "NaN"),
        (ovx.tally_votes, [1, 2, 3], "2D"),
        (ovx.normalize_scores, [[np.inf, 0]], "infinity"),
        (ovx.normalize_scores, np.empty((0, 3)), "0 sample"),
        (ovx.couple_probabilities, [[0.5, 1.5, 0.5]], "between 0 and 1"),
    ],
)
def test_score_functions_invalid_scores_raise(function, scores, message):
    with pytest.raises(ValueError, match=message):
        function(scores)
