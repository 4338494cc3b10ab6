"""Warning suppression does not affect other threads or the global filters."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import ovx
from ovx._utils.warning_filters import suppress_warnings
from tests.helpers import make_multiclass_data


def test_predict_concurrent_first_calls_preserve_warning_filters():
    X, y = make_multiclass_data(3)
    frame = pd.DataFrame(X).add_prefix("x")
    model_groups = [
        [ovx.OneVsRestClassifier(LogisticRegression()).fit(frame, y) for _ in range(8)]
        for _ in range(5)
    ]
    expected = list(warnings.filters)
    original_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for models in model_groups:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda model: model.predict(frame), models))
            assert warnings.filters == expected
            assert {ovx.describe(model).path for model in models} == {"linear"}
    finally:
        sys.setswitchinterval(original_interval)


@pytest.mark.skipif(
    getattr(sys.flags, "context_aware_warnings", 0), reason="warnings are context-aware"
)
def test_suppress_warnings_does_not_affect_other_threads():
    with suppress_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.warn("suppressed", stacklevel=1)
        with pytest.raises(UserWarning, match="raised"):
            pool.submit(warnings.warn, "raised").result()
