"""The serialized form of a compiled model: dicts, tuples, numbers, strings and arrays.

`_SCHEMA` is the format. Its keys correspond by position to the fields of each class,
so classes and fields can be renamed freely. Adding an entry needs no new format
version. Changing an entry does, with a step in `ovx._migrations`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ovx._ir.errors import InvalidGraphError
from ovx._ir.graph import Graph
from ovx._ir.node import Node
from ovx._ir.operators import (
    activations,
    classifier_chain,
    columns,
    input,
    kernel_svm,
    linear,
    model,
    output_code,
    pairwise,
    python_call,
    python_classifier,
    scaling,
    selection,
    text,
    tree_ensemble,
)
from ovx._ir.operators.packed_weights import PackedWeights
from ovx._ir.outputs import ClassifierOutputs
from ovx._predictor.compiled_model import CompiledModel
from ovx._text.analyzer_config import AnalyzerConfig

TYPE_KEY = "ovx_type"

_SCHEMA: dict[str, tuple[type, str]] = {
    "model": (
        CompiledModel,
        """graph classes label_names methods n_jobs estimator_repr n_estimators
        has_shared_steps fallback_reason""",
    ),
    # Input
    "source": (input.Source, ""),
    "python_transform": (input.PythonTransform, "transformer"),
    "input": (
        input.Input,
        """estimator_name n_features feature_names validates_python_input
        drops_feature_names normalizes_feature_names sparse_input_error""",
    ),
    "text_vectorize": (
        text.TextVectorize,
        "vectorizers dtype encoding decode_error estimator_name",
    ),
    "vectorizer": (
        text.VectorizerState,
        """config terms term_offsets columns is_binary is_sublinear idf norm weight
        is_float32""",
    ),
    "analyzer": (
        AnalyzerConfig,
        "analyzer min_n max_n lowercase accents allows_single_character stop_words",
    ),
    "promote_integers": (scaling.PromoteIntegers, ""),
    "binarize": (scaling.Binarize, "threshold"),
    "scale": (scaling.Scale, "operation operands rounds_operands"),
    # Models
    "csr": (model.CsrArrays, "data indices indptr shape"),
    "packed_weights": (PackedWeights, "data n_outputs n_features last_panel_width"),
    "linear": (
        linear.PackedLinear,
        "constant_signs weights intercepts parameter_dtype center float32_intercepts",
    ),
    "sparse_linear": (
        linear.SparseLinear,
        "constant_signs weights intercepts parameter_dtype",
    ),
    "kernel_svm": (
        kernel_svm.KernelSVM,
        """constant_signs kernel gammas coef0 degree support_vectors coefficients
        intercepts squared_norms""",
    ),
    "tree_ensemble": (
        tree_ensemble.TreeEnsemble,
        """constant_signs features values missing_goes_right node_counts tree_counts
        intercepts divisors n_features dtype policy""",
    ),
    "tree_input_policy": (
        tree_ensemble.TreeInputPolicy,
        """allows_nan allows_sparse_nan allows_infinity missing_value is_absent_missing
        rounds_integers""",
    ),
    "chain_recurrence": (classifier_chain.ChainRecurrence, "order weights feedback"),
    "python_call": (
        python_call.PythonCall,
        """estimators response_methods decision_threshold kernel_columns copies_input
        requires_serial_execution constant_signs allows_row_scaling""",
    ),
    "python_method": (python_classifier.PythonMethod, "classifier method"),
    "python_class_scores": (
        python_classifier.PythonClassScores,
        "classifier method n_classes",
    ),
    "python_ranking_keys": (
        python_classifier.PythonRankingKeys,
        "classifier method n_classes is_multilabel",
    ),
    # Scores
    "affine": (activations.Affine, "scale shift low high"),
    "cast_to_float64": (activations.CastToFloat64, ""),
    "sigmoid": (activations.Sigmoid, "allows_row_scaling"),
    "log": (activations.Log, "is_clipped uses_odds"),
    "piecewise_linear": (activations.PiecewiseLinear, "knots"),
    "softmax": (activations.Softmax, ""),
    "normalize": (activations.Normalize, ""),
    "normalized_sigmoid": (activations.NormalizedSigmoid, ""),
    "slice": (columns.Slice, "start n_columns"),
    "concat": (columns.Concat, ""),
    "mean": (columns.Mean, "n_groups"),
    "binary_expand": (columns.BinaryExpand, "total"),
    "pairwise_vote": (
        pairwise.PairwiseVote,
        "initial_votes is_label_ranking counts_only",
    ),
    "pairwise_coupling": (pairwise.PairwiseCoupling, "matches_libsvm"),
    "binary_coupling": (pairwise.BinaryCoupling, ""),
    "code_distance": (output_code.CodeDistance, "code_book ignored_columns"),
    # Results
    "to_vector": (selection.ToVector, ""),
    "argmax": (selection.ArgMax, ""),
    "threshold": (selection.Threshold, "is_sparse thresholds"),
    "binary_multi_output": (selection.BinaryMultiOutput, "order constant_signs"),
    "split_binary_probabilities": (
        selection.SplitBinaryProbabilities,
        "constant_signs",
    ),
    "grouped_argmax": (selection.GroupedArgMax, "group_sizes"),
    "split_groups": (selection.SplitGroups, "group_sizes"),
    "vote_argmax": (pairwise.VoteArgMax, ""),
    "binary_vote_score": (pairwise.BinaryVoteScore, ""),
}
_OUTPUT_KEYS = """predict predict_proba decision_function class_scores
    score_ranking_keys class_probabilities probability_ranking_keys label_indicator
""".split()
_TAGS = {cls: tag for tag, (cls, _) in _SCHEMA.items()}


def _iter_keys_and_fields(tag: str) -> Iterator[tuple[str, str]]:
    cls: Any
    cls, keys = _SCHEMA[tag]
    names = (
        [f.name for f in fields(cls) if f.init] if is_dataclass(cls) else cls._fields
    )
    return zip(keys.split(), names, strict=True)


def serialize(value: Any) -> Any:
    """Return `value` with ovx objects replaced by dicts. Estimators are unchanged."""
    if isinstance(value, Graph):
        indices: dict[Any, int] = {
            node: index for index, node in enumerate(value.nodes)
        }
        return {
            TYPE_KEY: "graph",
            "operators": tuple(serialize(node.operator) for node in value.nodes),
            "inputs": [[indices[n] for n in node.inputs] for node in value.nodes],
        } | dict(zip(_OUTPUT_KEYS, map(indices.get, value.outputs), strict=True))
    if isinstance(value, PackedWeights):
        value = value.repack(is_padded=False)
    elif isinstance(value, AnalyzerConfig):
        stop_words: Any = tuple(sorted(map(str, value.stop_words)))
        value = value._replace(stop_words=stop_words)
    if tag := _TAGS.get(type(value)):
        pairs = _iter_keys_and_fields(tag)
        return {TYPE_KEY: tag} | {
            k: serialize(getattr(value, name)) for k, name in pairs
        }
    if type(value) is tuple and value and type(value[0]) in _TAGS:
        return tuple(map(serialize, value))
    return value


def deserialize(state: Any) -> Any:
    """Return the value for which `serialize` returned `state`."""
    if type(state) is tuple and state and isinstance(state[0], dict):
        return tuple(map(deserialize, state))
    if not (isinstance(state, dict) and TYPE_KEY in state):
        return state
    with report_invalid_state():
        if (tag := state[TYPE_KEY]) == "graph":
            return _deserialize_graph(state)
        if tag not in _SCHEMA:
            raise ValueError(
                f"The model contains the operator {tag!r}, which this release of ovx "
                "does not have. Upgrade ovx to load it."
            )
        pairs = _iter_keys_and_fields(tag)
        value = _SCHEMA[tag][0](
            **{name: deserialize(state[key]) for key, name in pairs}
        )
        if isinstance(value, PackedWeights) and not isinstance(value.data, np.memmap):
            return value.repack(is_padded=True)
        if isinstance(value, AnalyzerConfig):
            return value._replace(stop_words=frozenset(value.stop_words))
        return value


def _deserialize_graph(state: dict[str, Any]) -> Graph:
    nodes: list[Node] = []
    for operator, inputs in zip(state["operators"], state["inputs"], strict=True):
        nodes.append(deserialize(operator)(*(nodes[index] for index in inputs)))
    indices = [state[key] for key in _OUTPUT_KEYS]
    outputs: list[Any] = [None if index is None else nodes[index] for index in indices]
    return Graph(ClassifierOutputs(*outputs))


def deserialize_model(state: dict[str, Any]) -> CompiledModel:
    with report_invalid_state():
        return deserialize(state).with_read_only_labels()


@contextmanager
def report_invalid_state() -> Iterator[None]:
    """Report a missing key, or a value of the wrong type, as an invalid model."""
    try:
        yield
    except (TypeError, LookupError, AttributeError) as error:
        raise InvalidGraphError(repr(error)) from error
