"""Converting the states of older saved formats to the current one.

`migrate` takes plain data and returns plain data. This is the only module that reads
the keys of formats 1 to 3, and `ovx._legacy_imports` the only one that lists their
module paths.

Up to format 3, a Predictor was a record of tagged dicts: a "bank" of models, a "link"
from their raw scores to probabilities, a "decoder" and an "intake". They are assembled
into a graph by the functions that importers use, which is then serialized.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ovx._estimators import BaseReductionClassifier, OneVsRestClassifier
from ovx._estimators.estimator_store import EstimatorStore
from ovx._ir import outputs
from ovx._ir.calibration import (
    Calibration,
    apply_platt_scaling,
    build_calibrated_outputs,
)
from ovx._ir.errors import check_value
from ovx._ir.graph import BatchTransform, Graph
from ovx._ir.node import Node
from ovx._ir.operators.activations import Affine, CastToFloat64, Sigmoid, Softmax
from ovx._ir.operators.classifier_chain import ChainRecurrence
from ovx._ir.operators.columns import Concat, Mean, Slice
from ovx._ir.operators.input import PythonTransform, create_input
from ovx._ir.operators.scaling import Binarize, PromoteIntegers
from ovx._ir.outputs import ClassifierOutputs
from ovx._ir.scores import Scores
from ovx._labels import MultiLabelBinarizer
from ovx._labels.name_matching import get_names
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.predictor import Predictor
from ovx._predictor.serialization import (
    TYPE_KEY,
    deserialize,
    report_invalid_state,
    serialize,
)
from ovx._utils.constant_model import get_first_nonconstant
from ovx._utils.estimator_side_effects import shares_state_with_clones

State = dict[str, Any]

_TAG_KEY = "ovx part"
# Maps each format 3 tag to its format 4 tag and keys, as `new=old` or unchanged.
_RENAMED_KEYS = {
    "csr": ("csr", "data indices indptr shape"),
    "stack": (
        "packed_weights",
        "data=flat n_outputs=n_models n_features last_panel_width=last_width",
    ),
    "scaler": ("scale", "operation=step operands rounds_operands"),
    "linear": (
        "linear",
        """constant_signs=constants weights=stack intercepts center=centre
        float32_intercepts=single_intercepts""",
    ),
    "pruned": ("sparse_linear", "constant_signs=constants weights intercepts"),
    "kernel": (
        "kernel_svm",
        """constant_signs=constants kernel gammas coef0 degree support_vectors=points
        coefficients intercepts squared_norms=norms""",
    ),
    "trees": (
        "tree_ensemble",
        """constant_signs=constants features values=numbers node_counts=sizes
        tree_counts missing_goes_right=missing_right intercepts divisors
        n_features=row_width policy=rules""",
    ),
    "tree rules": (
        "tree_input_policy",
        """allows_nan=takes_nan allows_sparse_nan=takes_sparse_nan missing_value=missing
        allows_infinity=takes_infinity is_absent_missing=absent_is_missing
        rounds_integers""",
    ),
    "called": (
        "python_call",
        """estimators=models kernel_columns=columns copies_input
        constant_signs=constants requires_serial_execution=takes_turns""",
    ),
    "text": (
        "text_vectorize",
        "vectorizers=parts dtype encoding decode_error estimator_name=name",
    ),
    "vocabulary": (
        "vectorizer",
        """terms=keys term_offsets=stops columns is_binary=binary is_sublinear=sublinear
        idf norm""",
    ),
}
# The keys that early files of format 2 lack.
_DEFAULTS: State = {
    "n_summarised": 1,
    **dict.fromkeys(("scalers", "weightless", "steps"), ()),
    **dict.fromkeys(("takes_turns", "yes_at_neutral", "respells_names"), False),
}
_ANALYZER_KEYS = (
    "analyzer min_n max_n lowercase accents allows_single_character stop_words"
)
_OPERATIONS = {"at least": "clip_min", "at most": "clip_max"}
_RESPONSE_METHODS = {
    "decision": "decision_value",
    "decision or yes": "inclusive_decision_value",
    "log-odds": "log_odds",
    "verdict": "centered_prediction",
}
_FEEDBACKS = {
    "verdict": "prediction",
    "verdict or yes": "inclusive_prediction",
    "margin": "decision_value",
    "clipped": "hard_sigmoid",
    "logistic": "sigmoid",
    "log-logistic": "log_sigmoid",
}
_CALIBRATION_INPUTS = {
    "margins": "decision_values",
    "probabilities": "probabilities",
    "shifted logarithms": "shifted_log",
    "clipped logarithms": "clipped_log",
}


def migrate(cls: type, state: State, version: int) -> State:
    """Return the `state` of a `cls`, saved in `version`, in the current format."""
    with report_invalid_state():
        if cls is Predictor:
            return _migrate_predictor(_add_defaults(state))
        if cls is EstimatorStore:
            return _migrate_store(_add_defaults(state))
    if issubclass(cls, BaseReductionClassifier):
        _migrate_classifier(cls, state, version)
    is_fitted_with_sep = state.get("sep") is not None and "classes_" in state
    if issubclass(cls, MultiLabelBinarizer) and version < 2 and is_fitted_with_sep:
        state["_verbatim"] = True  # format 1 did not normalize labels
    return state


def _add_defaults(record: State) -> State:
    """Return `record`, with `_DEFAULTS` in it and in each nested tagged dict."""

    def convert(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(convert, value))
        is_record = isinstance(value, dict) and _TAG_KEY in value
        return _add_defaults(value) if is_record else value

    return _DEFAULTS | {key: convert(value) for key, value in record.items()}


def _migrate_classifier(cls: type, state: State, version: int) -> None:
    estimators = state.get("estimators_")
    # Format 1 saved the fitted objects, which may share state with `estimator`.
    if version < 2 and estimators and shares_state_with_clones(state["estimator"]):
        state["estimators_"] = copy.deepcopy(estimators)
    if not issubclass(cls, OneVsRestClassifier):
        return
    state.setdefault("cv", 3)  # Format 3 added `cv` and `prune`.
    state.setdefault("prune", None)
    if version < 2 and state["threshold"] is not None:
        base = get_first_nonconstant(estimators or [state["estimator"]])
        state["threshold"] = _migrate_threshold(
            state["threshold"],
            state.get("label_names_"),
            hasattr(base, "predict_proba"),
        )


def _migrate_threshold(threshold: Any, names: Any, are_probabilities: bool) -> Any:
    """Return a `threshold` that passes validation and keeps its format 1 behavior."""
    keys = get_names(threshold)
    if keys is not None and names is not None and set(keys) != set(names):
        threshold = np.asarray(threshold)  # Format 1 ignored the names.
    values = np.asarray(threshold, float)
    if (
        not are_probabilities
        or ((values >= 0) & (values <= 1) | ~np.isfinite(values)).all()
    ):
        return threshold
    return np.where(values < 0, -np.inf, np.where(values > 1, np.inf, values))[()]


def _migrate_store(state: State) -> State:
    if "handed_out" in state:
        return {"exposed": state["handed_out"]}
    return {
        "operator": _migrate_record(state["bank"]),
        "template": state["template"],
        "attributes": state["own"],
        "is_tuple": state["as_tuple"],
    }


def _migrate_record(old: Any) -> Any:
    """Return the state of the operator or record that corresponds to a tagged dict."""
    if type(old) is tuple and old and isinstance(old[0], dict):
        return tuple(map(_migrate_record, old))
    if not (isinstance(old, dict) and _TAG_KEY in old):
        return old
    tag, keys = _RENAMED_KEYS[old[_TAG_KEY]]
    new = {TYPE_KEY: tag}
    for key, _, old_key in (entry.partition("=") for entry in keys.split()):
        new[key] = _migrate_record(old[old_key or key])
    return new | _get_derived_fields(tag, old)


def _get_derived_fields(tag: str, old: State) -> State:
    match tag:
        case "scale":
            return {"operation": _OPERATIONS.get(old["step"], old["step"])}
        case "linear" | "sparse_linear":
            return {"parameter_dtype": "float32" if old["single"] else "float64"}
        case "tree_ensemble":
            return {"dtype": "float32" if old["rules"]["single"] else "float64"}
        case "python_call":
            methods = tuple(
                _RESPONSE_METHODS.get(name, name) for name in old["questions"]
            )
            defaults = {"decision_threshold": 0.0, "allows_row_scaling": False}
            return defaults | {"response_methods": methods}
        case "vectorizer":
            config = dict(zip(_ANALYZER_KEYS.split(), old["analysis"], strict=True))
            return {
                "config": config | {TYPE_KEY: "analyzer"},
                "weight": float(old["factor"]),
                "is_float32": isinstance(old["factor"], np.float32),
            }
    return {}


def _load_operator(old: State) -> Any:
    return deserialize(_migrate_record(old))


def _migrate_predictor(state: State) -> State:
    intake, bank, decoder = state["intake"], state["bank"], state["decoder"]
    features = create_input()
    if decoder[_TAG_KEY] == "whole":
        arguments = features, decoder["n_classes"], decoder["has_labels"]
        classifier = outputs.build_python_outputs(bank["models"][0], *arguments)
    else:
        raw = _build_raw_scores(bank, features, state["link"]["neutral"])
        classifier = _build_outputs(
            decoder, state["link"], raw, bank["constants"], features
        )
    transforms: list[BatchTransform] = [
        _load_operator(step) if isinstance(step, dict) else PythonTransform(step)
        for step in intake["steps"]
    ]
    graph = Graph.create(
        classifier,
        transforms,
        estimator_name=intake["owner"],
        n_features=intake["n_features"],
        feature_names=intake["feature_names"],
        validates_python_input=intake["checks_columns"],
        drops_feature_names=intake["drops_names"],
        normalizes_feature_names=intake["respells_names"],
        sparse_input_error=intake["sparse_refusal"],
    )
    keys = (
        "classes_ given_names methods n_jobs summary n_summarised n_shared_steps reason"
    )
    model = CompiledModel(graph, *(state[key] for key in keys.split()))
    return serialize(replace(model, has_shared_steps=bool(model.has_shared_steps)))


def _build_raw_scores(bank: State, features: Node, threshold: Any = 0.0) -> Node:
    match bank[_TAG_KEY]:
        case "mixed":
            return Concat()(
                *(_build_raw_scores(child, features) for child in bank["banks"])
            )
        case "feedback":
            chain = ChainRecurrence(
                bank["order"], bank["weights"], _FEEDBACKS[bank["feeds"]]
            )
            return chain(_build_raw_scores(bank["own"], features))
        case "called":
            return replace(_load_operator(bank), decision_threshold=threshold)(features)
    for scaler in bank["scalers"]:
        features = _load_operator(scaler)(features)
    if bank.get("widens_integers"):
        features = PromoteIntegers()(features)
    if bank.get("cut") is not None:
        features = Binarize(bank["cut"])(features)
    return _load_operator(bank)(features)


def _build_calibration(curves: State) -> Calibration:
    input_kind = _CALIBRATION_INPUTS[curves["start"]]
    is_float64 = curves.get("double", True)
    return Calibration(curves["method"], input_kind, curves["table"], is_float64)


def _build_probabilities(link: State, raw: Node) -> Node | None:
    """Return the probabilities of all folds, before averaging."""
    match link[_TAG_KEY]:
        case "logistic":
            return Sigmoid()(raw)
        case "softmax":
            return Softmax()(raw)
        case "clipped":
            line = Affine(
                link["slope"], 0.5 - link["slope"] * link["neutral"], 0.0, 1.0
            )
            return CastToFloat64()(line(raw)) if link.get("double") else line(raw)
        case "platt":
            return apply_platt_scaling(raw, link["curves"]["table"], link["alone"])
        case "calibrated":
            scores = link["inner"] and _build_probabilities(link["inner"], raw)
            return _build_calibration(link["curves"]).calibrate_columns(scores or raw)
    check_value("link", link[_TAG_KEY], link[_TAG_KEY] in ("identity", "asked"))
    return None


def _build_scores(
    link: State, raw: Node, signs: dict[int, int], features: Node
) -> Scores:
    tag, n_folds = link[_TAG_KEY], link["folds"]
    probabilities = _build_probabilities(link, raw)
    if probabilities and n_folds > 1:
        probabilities = Mean(n_folds)(probabilities)
    n_models = (raw.n_columns or 0) // n_folds
    scores = Scores(
        raw if n_folds == 1 and tag != "calibrated" else None,
        probabilities,
        link["neutral"],
        link["reports_margins"],
        link["yes_at_neutral"],
        tag not in ("calibrated", "platt"),
        link["own_verdicts"] and _load_operator(link["own_verdicts"])(features),
        {index: sign for index, sign in signs.items() if 0 <= index < n_models},
    )
    if tag == "asked":
        return scores.with_python_probabilities(_load_operator(link["bank"]), features)
    return scores


def _build_outputs(
    decoder: State, link: State, raw: Node, signs: dict[int, int], features: Node
) -> ClassifierOutputs:
    if "members" in decoder:
        parts, start = [], 0
        for member in decoder["members"]:
            columns = Slice(start, member["width"])(raw)
            local_signs = {index - start: sign for index, sign in signs.items()}
            parts.append(
                _build_outputs(
                    member["decoder"], member["link"], columns, local_signs, features
                )
            )
            start += member["width"]
        if decoder[_TAG_KEY] == "outputs":
            return outputs.build_multioutput_outputs(parts)
        return build_calibrated_outputs(
            parts, list(map(_build_calibration, decoder["curves"]))
        )
    scores = _build_scores(link, raw, signs, features)
    match decoder[_TAG_KEY]:
        case "best" if decoder["two_classes"]:
            return outputs.build_binary_outputs(scores)
        case "best":
            return outputs.build_argmax_outputs(scores)
        case "above":
            arguments = decoder["sparse"], decoder["thresholds"]
            return outputs.build_multilabel_outputs(scores, *arguments)
        case "binary outputs":
            return outputs.build_binary_multioutput_outputs(scores, decoder["order"])
        case "vote":
            return outputs.build_vote_outputs(scores)
        case "libsvm vote":
            return outputs.build_libsvm_outputs(
                scores, decoder["breaks_ties"], decoder["by_pair"]
            )
        case "label ranking":
            return outputs.build_label_ranking_outputs(scores, decoder["sparse"])
        case "coupling":
            return outputs.build_coupling_outputs(scores)
    return outputs.build_output_code_outputs(
        scores, decoder["code_book"], decoder["weightless"]
    )
