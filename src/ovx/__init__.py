"""Fast multiclass and multilabel classification with binary models."""

from ovx import _legacy_imports, feature_extraction
from ovx._api.compile import compile
from ovx._api.conversion import from_sklearn, to_sklearn
from ovx._api.describe import ModelDescription, describe
from ovx._api.ranking import predict_labels, predict_top_k
from ovx._api.score_functions import couple_probabilities, normalize_scores, tally_votes
from ovx._api.scorers import PrecisionAtK, precision_at_k_scorer
from ovx._api.threshold_tuning import tune_thresholds
from ovx._estimators.estimator_store import load_estimator_store
from ovx._estimators.predictor_cache import PredictorCache
from ovx._predictor.predictor import Predictor
from ovx._utils.constant_model import ConstantModel
from ovx.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from ovx.preprocessing import LabelBinarizer, MultiLabelBinarizer, label_binarize

__version__ = "0.1.0"
__all__ = [
    "ConstantModel",
    "LabelBinarizer",
    "MultiLabelBinarizer",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "Predictor",
    "compile",
    "couple_probabilities",
    "describe",
    "feature_extraction",
    "from_sklearn",
    "label_binarize",
    "normalize_scores",
    "precision_at_k_scorer",
    "predict_labels",
    "predict_top_k",
    "tally_votes",
    "to_sklearn",
    "tune_thresholds",
]

# Pickles reference each object as `ovx.<name>`, so private modules can be renamed.
# Besides `__all__`, they contain `PrecisionAtK`, `ModelDescription`, and the attributes
# of a classifier subclass that defines `__getstate__`.
for _saved in (
    *(globals()[name] for name in __all__ if name != "feature_extraction"),
    PrecisionAtK,
    ModelDescription,
    PredictorCache,
    load_estimator_store,
):
    _saved.__module__ = __name__

_legacy_imports.install_finder()
