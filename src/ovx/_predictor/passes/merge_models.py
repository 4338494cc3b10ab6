"""Merging the models that read the same features into one operator."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.columns import Concat, Slice, get_column_count
from ovx._ir.operators.model import Constant, ModelOperator
from ovx._predictor.passes.fold_scalers import get_features_key

# Each merged model has its own tile of input rows, so limit their total size.
_MAX_TOTAL_FEATURES, _MAX_UNCHECKED_GROUPS = 1 << 20, 2


@dataclass(eq=False)
class _Group:
    """The arguments of one call of `ModelOperator.merge`."""

    features: Node
    operators: dict[int, Any] = field(default_factory=dict)
    constant_signs: dict[int, int] = field(default_factory=dict)
    n_outputs: int = 0

    def append(self, node: Node) -> tuple["_Group", int, int]:
        """Add the columns of `node`, and return (group, start, stop)."""
        start = self.n_outputs
        if isinstance(node.operator, Constant):
            self.constant_signs[start] = node.operator.sign
        else:
            self.operators[start] = node.operator
        self.n_outputs += get_column_count(node)
        return self, start, self.n_outputs


class _Merger:
    """Assigns the model nodes to groups in column order, and rebuilds the graph."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, _Group] = {}
        # For a model node or a `Concat`: each input node, or (group, start, stop).
        self._parts: dict[Node, list[Any]] = {}
        self._rewritten: dict[Node | _Group, Node] = {}

    def assign(self, node: Node) -> None:
        if node in self._parts:
            return
        if isinstance(node.operator, Concat):
            self._parts[node] = self._assign_columns(node.inputs)
        elif isinstance(node.operator, ModelOperator):
            self._parts[node] = [self._get_group(node).append(node)]
        else:
            self._parts[node] = []
            for input_node in node.inputs:
                self.assign(input_node)

    def _get_group(self, node: Node) -> _Group:
        operator: Any = node.operator
        (features,) = node.inputs
        key: Any = type(operator), operator.merge_key, get_features_key(features)
        if key not in self.groups:
            self.assign(features)
            self.groups[key] = _Group(features)
        return self.groups[key]

    def _assign_columns(self, nodes: Sequence[Node]) -> list[Any]:
        parts: list[Any] = []
        # A constant is merged into the preceding model, or else the first model.
        model = next(
            (n for n in nodes if isinstance(n.operator, ModelOperator)), nodes[0]
        )
        for node in nodes:
            if isinstance(node.operator, Constant):
                part = self._get_group(model).append(node)
            elif isinstance(node.operator, ModelOperator):
                self.assign(model := node)
                (part,) = self._parts[node]
            else:
                self.assign(node)
                parts.append(node)
                continue
            last = parts[-1] if parts and type(parts[-1]) is tuple else (None, 0, 0)
            if last[0] is part[0] and last[2] == part[1]:  # adjacent columns
                parts[-1] = part[0], last[1], part[2]
            else:
                parts.append(part)
        return parts

    def rewrite(self, node: Node) -> Node:
        if node not in self._rewritten:
            if not (parts := self._parts.get(node)):
                result = node.with_inputs(list(map(self.rewrite, node.inputs)))
            else:
                columns = [
                    self._select(*part) if type(part) is tuple else self.rewrite(part)
                    for part in parts
                ]
                result = Concat()(*columns) if columns[1:] else columns[0]
            self._rewritten[node] = result
        return self._rewritten[node]

    def _select(self, group: _Group, start: int, stop: int) -> Node:
        if group not in self._rewritten:
            first = next(iter(group.operators.values()))
            merged = first.merge(group.operators, group.constant_signs)
            self._rewritten[group] = merged(self.rewrite(group.features))
        node = self._rewritten[group]
        return (
            node
            if stop - start == group.n_outputs
            else Slice(start, stop - start)(node)
        )


def merge_models(roots: Sequence[Node | None]) -> list[Any]:
    """Replace every model node by columns of a merged one, and remove `Constant`s."""
    merger = _Merger()
    for root in filter(None, roots):
        merger.assign(root)
    groups = merger.groups.values()
    feature_counts: dict[Node, set[int]] = {}
    group_widths = []
    for group in groups:
        count = next(iter(group.operators.values())).n_features
        feature_counts.setdefault(get_features_key(group.features)[0], set()).add(count)
        group_widths.append(count)
    if any(len(counts) > 1 for counts in feature_counts.values()):
        raise UnsupportedModelError("the models differ in n_features")
    if sum(sorted(group_widths)[:-_MAX_UNCHECKED_GROUPS]) > _MAX_TOTAL_FEATURES:
        raise UnsupportedModelError(
            "too many models differ in operator type or preprocessing"
        )
    return [root and merger.rewrite(root) for root in roots]
