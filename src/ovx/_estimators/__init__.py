"""The meta-estimators. Each defines its binary problems, and the outputs of its graph.

A classifier fits, keeps its models in an `EstimatorStore`, and predicts through the
`CompiledModel` that it builds from them.
"""

from ovx._estimators.base import BaseReductionClassifier
from ovx._estimators.one_vs_one import OneVsOneClassifier
from ovx._estimators.one_vs_rest import OneVsRestClassifier
from ovx._estimators.output_code import OutputCodeClassifier

__all__ = [
    "BaseReductionClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
]
