from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from numpy import ndarray

_T = TypeVar("_T")

NAN_SCORE_MESSAGE: str
PANEL_WIDTH: int
MAX_LANES: int
MAX_FEW_CLASSES: int
TILE_ROWS: int
MIN_MEDIUM_BATCH_ROWS: int
MIN_LARGE_BATCH_ROWS: int
MAX_QUANTIZED_FEATURES: int
TREE_TILE_ROWS: int
PROBLEM_BLOCK_SIZE: int
LOGISTIC_LOSS: int
SQUARED_HINGE_LOSS: int
SQUARED_LOSS: int
WORD_CLASS: int
SPACE_CLASS: int
CASED: int
CASE_IGNORABLE: int
MAX_DOCUMENT_BYTES: int
SUBTRACT: int
DIVIDE: int
MULTIPLY: int
CLIP_MIN: int
CLIP_MAX: int
NORMALIZE_L1: int
NORMALIZE_L2: int
NORMALIZE_MAX: int
FEEDBACK_PREDICTION: int
FEEDBACK_DECISION_VALUE: int
FEEDBACK_HARD_SIGMOID: int
FEEDBACK_SIGMOID: int
FEEDBACK_LOG_SIGMOID: int

def has_vnni() -> bool: ...
def detect_instruction_sets() -> list[str]: ...
def is_topologically_sorted(node_arrays: list[ndarray], n_features: int) -> bool: ...
def sort_breadth_first(
    left_children: ndarray, right_children: ndarray, tree_sizes: ndarray
) -> tuple[ndarray, ndarray]: ...

class RawCsr:
    data: ndarray
    indices: ndarray
    indptr: ndarray
    shape: tuple[int, int]

class Fingerprint:
    def add_attribute(self, instance: object, name: str) -> Any: ...
    def add_content(self, target: _T) -> _T: ...
    def add_function_result(self, function: Callable[[], object]) -> None: ...
    def add_object_graph(self, root: object) -> None: ...
    def add_estimator_structure(self, root: object) -> None: ...
    def is_unchanged(self) -> bool: ...

class FastPathCache:
    def configure(self, methods: tuple[str, ...], accepts_raw_input: bool) -> None: ...
    def attach_predictor(
        self, predictor: object, cache: FastPathCache, fingerprint: Fingerprint
    ) -> None: ...
    def detach_predictor(self) -> None: ...
    def get_attached_predictor(self) -> Any: ...
    def store_context(
        self,
        request: Hashable,
        X: object,
        context: Callable[[Any], object],
        max_rows: int,
        max_values: int,
    ) -> None: ...
    def clear(self) -> None: ...
    def run_on_raw_input(self, request: Hashable, X: object) -> Any: ...
    def run_on_prepared_input(self, request: Hashable, X: object) -> Any: ...

class FastPathMethod:
    def __init__(
        self,
        function: Callable[[Any, Any], object],
        check_available: Callable[[Any, str], None] | None = None,
    ) -> None: ...
    def __get__(self, instance: object, owner: type | None) -> Callable[[Any], Any]: ...
    def __call__(self, instance: object, X: object) -> Any: ...
