"""Runtime selection of the instruction set."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import ovx
from ovx._core import has_vnni
from ovx._kernels import dispatch


def test_dispatch_with_unknown_instruction_set_raises(instruction_set, monkeypatch):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(np.eye(3), [0, 1, 2])
    monkeypatch.setenv("OVX_ISA", "mmx")
    with pytest.raises(ValueError, match="OVX_ISA"):
        model.predict(np.eye(3))


def test_list_instruction_sets_on_host_matches_numpy_cpu_features():
    umath = getattr(np, "_core", None) or np.core
    cpu_features = umath._multiarray_umath.__cpu_features__
    expected = (
        ["baseline"]
        + ["avx2"] * cpu_features["AVX2"]
        + ["avx512"] * cpu_features["AVX512VL"]
    )
    assert dispatch.list_instruction_sets() == expected
    assert has_vnni() == cpu_features["AVX512VNNI"] or "avx512" not in expected
