"""The interface of the inference modules, for any instruction set and float type."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from numpy import dtype, ndarray

class CsrLike(Protocol):
    @property
    def data(self) -> ndarray: ...
    @property
    def indices(self) -> ndarray: ...
    @property
    def indptr(self) -> ndarray: ...
    @property
    def shape(self) -> tuple[int, int]: ...

class Stage:
    n_columns: int

class InputStage(Stage):
    is_float32: bool
    def __init__(
        self,
        n_columns: int,
        threshold: float | None = None,
        scaling: KernelModule.ScalingProgram | None = None,
    ) -> None: ...
    def bind(self, rows: object) -> None: ...
    def release(self) -> None: ...

class Sink:
    output_float32: bool
    def prepare(
        self, n_rows: int, max_scratch_bytes: int, max_rows_with_gil: int
    ) -> None: ...
    def allocate_output(self, n_rows: int) -> Any: ...
    def write(self, output: Any, first_row: int) -> None: ...
    def run(self, X: ndarray | tuple[ndarray, ndarray, ndarray]) -> Any: ...

class KernelModule:
    """A compiled module, as `dispatch.get_kernel_module` returns it.

    A class that adds only a constructor to `Stage` or `Sink` is declared as a method.
    """

    supports_quantization: bool
    n_lanes: int

    # Immutable model data, which threads share

    class WeightView:
        def __init__(
            self,
            packed_weights: ndarray,
            intercepts: ndarray,
            n_features: int,
            last_panel_width: int,
        ) -> None: ...

    class QuantizedWeights:
        is_finite: bool
        def __init__(self, weights: KernelModule.WeightView) -> None: ...

    class PerClassWeightTables:
        is_finite: bool
        has_tables: bool
        def __init__(
            self, weights: KernelModule.WeightView, n_classes: int, precompute: bool
        ) -> None: ...

    class CheckedCsrMatrix:
        def __init__(self, matrix: CsrLike, allow_float32: bool = False) -> None: ...

    class ScalingProgram:
        def __init__(
            self,
            operations: Sequence[int],
            operands: Sequence[ndarray],
            round_to_float32: bool,
        ) -> None: ...

    class PiecewiseLinearTable:
        def __init__(self, knots: ndarray, round_to_float32: bool) -> None: ...

    class TraversalEnsemble:
        steps_per_row: float
        def __init__(
            self,
            *,
            features: ndarray,  # int32 per node; -1 for a leaf
            values: ndarray,  # float64 per node: the threshold, or the value of a leaf
            missing_goes_right: ndarray,  # bool per node
            node_counts: ndarray,  # shape (n_trees,)
            tree_counts: ndarray,  # shape (n_models,)
            intercepts: ndarray,  # shape (n_models,), in the module's float type
            divisors: ndarray,  # shape (n_models,)
            n_features: int,
        ) -> None: ...

    class BitslicedEnsemble:
        is_supported: bool
        steps_per_block: float
        def __init__(self, trees: KernelModule.TraversalEnsemble) -> None: ...

    # Stages. Any stage may have several readers within one graph.

    class CsrInputStage(InputStage): ...

    class DenseInputStage(InputStage):
        def __init__(
            self,
            n_columns: int,
            threshold: float | None = None,
            scaling: KernelModule.ScalingProgram | None = None,
            center: ndarray | None = None,
            require_finite: bool = False,
        ) -> None: ...

    class ComputedInputStage(InputStage):
        """Dense model input from any stage but a `CsrInputStage`. It is never bound."""

        def __init__(
            self,
            source: Stage,
            threshold: float | None = None,
            scaling: KernelModule.ScalingProgram | None = None,
            center: ndarray | None = None,
        ) -> None: ...

    def LinearStage(self, input: InputStage, weights: WeightView) -> Stage: ...
    def QuantizedLinearStage(
        self,
        input: DenseInputStage | ComputedInputStage,
        weights: WeightView,
        quantized_weights: QuantizedWeights,
        preserves: Literal["argmax", "signs", "positives"],
    ) -> Stage: ...
    def SparseSparseLinearStage(
        self, input: CsrInputStage, coefficients: CheckedCsrMatrix, intercepts: ndarray
    ) -> Stage: ...
    def SparseWeightStage(
        self, input: InputStage, coefficients: CheckedCsrMatrix, intercepts: ndarray
    ) -> Stage: ...
    def TreeEnsembleStage(
        self,
        input: InputStage,
        trees: TraversalEnsemble,
        bitsliced: BitslicedEnsemble | None,
        *,
        max_abs_value: float,
        allow_nan: bool,
        missing_value: float,
        absent_is_missing: bool,
    ) -> Stage: ...
    def SigmoidStage(
        self, input: Stage, n_folds: int = 1, avoid_underflow: bool = False
    ) -> Stage: ...
    def SoftmaxStage(self, input: Stage) -> Stage: ...
    def AffineClipStage(
        self,
        input: Stage,
        scale: float | ndarray,
        shift: float | ndarray,
        low: float | ndarray,
        high: float | ndarray,
    ) -> Stage: ...
    def NormalizeStage(self, input: Stage) -> Stage: ...
    def BinaryExpandStage(self, input: Stage, total: float) -> Stage: ...
    def CodeDistanceStage(
        self, input: Stage, codes: ndarray, used_columns: ndarray, n_classes: int
    ) -> Stage: ...
    def FewClassProbabilityStage(self, input: Stage, is_softmax: bool) -> Stage: ...
    def Float32ActivationStage(self, input: Stage, is_softmax: bool) -> Stage: ...
    def LogStage(self, input: Stage, epsilon: float, is_log_odds: bool) -> Stage: ...
    def PiecewiseLinearStage(
        self, input: Stage, table: PiecewiseLinearTable
    ) -> Stage: ...
    def SliceStage(self, input: Stage, first_column: int, n_columns: int) -> Stage: ...
    def ConcatStage(self, *inputs: Stage) -> Stage: ...
    def MeanStage(self, input: Stage, n_folds: int) -> Stage: ...

    # Sinks

    def ScoreSink(self, scores: Stage, as_vector: bool = False) -> Sink: ...
    def GroupedScoreSink(
        self, scores: Stage, group_sizes: Sequence[int] | None = None
    ) -> Sink: ...
    def GroupedArgMaxSink(
        self, scores: Stage, *, labels: ndarray, group_sizes: Sequence[int]
    ) -> Sink: ...
    def ArgMaxSink(
        self, scores: Stage, raw_scores: Stage | None = None, *, labels: ndarray
    ) -> Sink: ...
    def TopKSink(
        self, ranking_keys: Stage, output_scores: Stage, *, labels: ndarray, k: int
    ) -> Sink: ...
    def DenseIndicatorSink(
        self,
        scores: Stage,
        raw_scores: Stage | None = None,
        *,
        thresholds: float | ndarray,
        dtype: dtype = ...,
    ) -> Sink: ...
    def SparseIndicatorSink(
        self,
        scores: Stage,
        raw_scores: Stage | None = None,
        *,
        thresholds: float | ndarray,
    ) -> Sink: ...
    def ScoredLabelSink(
        self,
        scores: Stage,
        ranking_keys: Stage,
        output_scores: Stage,
        *,
        thresholds: float | ndarray,
        min_labels: int,
        max_labels: int,
        sort_by_rank: bool,
    ) -> Sink: ...
    def VoteScoreSink(
        self,
        scores: Stage,
        binary_decisions: Stage | None = None,
        *,
        initial_votes: ndarray,
        is_label_ranking: bool,
    ) -> Sink: ...
    def VoteArgMaxSink(
        self,
        scores: Stage,
        binary_decisions: Stage | None = None,
        *,
        initial_votes: ndarray,
        labels: ndarray,
    ) -> Sink: ...
    def QWeightedSink(
        self, input: InputStage, *, tables: PerClassWeightTables, labels: ndarray
    ) -> Sink: ...

    # Only in the float64 modules:

    class SupportVectors:
        def __init__(
            self,
            vectors: ndarray | CsrLike,
            squared_norms: ndarray | None,
            kernel: str,
            gammas: ndarray,
            coef0: float,
            degree: int,
            columns: ndarray | None = None,
        ) -> None: ...

    def KernelSVMStage(
        self,
        input: InputStage,
        coefficients: CheckedCsrMatrix,
        intercepts: ndarray,
        support_vectors: SupportVectors,
    ) -> Stage: ...
    def PairwiseCouplingStage(
        self, input: Stage, n_classes: int, match_libsvm: bool = False
    ) -> Stage: ...
    def BinaryCouplingStage(self, input: Stage) -> Stage: ...
    def ChainRecurrenceStage(
        self,
        input: Stage,
        weights: ndarray,
        order: ndarray,
        feedback_type: int,
        parameter: float,
    ) -> Stage: ...
    def VoteScoreStage(
        self, input: Stage, initial_votes: ndarray, match_libsvm: bool = False
    ) -> Stage: ...
