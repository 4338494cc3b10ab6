"""`PCA`, which is a linear map."""

from typing import Any

import numpy as np

from ovx._importers.registry import get_fitted_array, register_transformer
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.scaling import PromoteIntegers, Scale

# The ratio of magnitude to standard deviation at which the relative rounding error of
# a component reaches the documented tolerance, of 1e-4 or 1e-9.
_MAX_FLOAT32_RATIO, _MAX_FLOAT64_RATIO = 1e3, 5e6


@register_transformer("PCA")
def import_pca(pca: Any, features: Node) -> Node:
    components = get_fitted_array(pca, "components_")
    if not components.size:
        raise UnsupportedModelError("the PCA has n_components=0")
    mean = get_fitted_array(pca, "mean_", components.shape[1])
    scales = np.sqrt(get_fitted_array(pca, "explained_variance_", len(components)))
    # A later step could amplify a component dominated by rounding error.
    magnitudes = abs(mean) @ abs(components.T) + np.linalg.norm(scales)
    max_ratio = _MAX_FLOAT32_RATIO if components.itemsize == 4 else _MAX_FLOAT64_RATIO
    if not (magnitudes < max_ratio * scales).all():
        raise UnsupportedModelError("a PCA component has near-zero explained_variance_")
    # Centering after the product, as scikit-learn does, keeps sparse input sparse.
    linear = Linear.create(components, -mean @ components.T)
    projection = linear(PromoteIntegers()(features))
    if not pca.whiten:
        return projection
    return Scale("divide", scales.clip(min=np.finfo(scales.dtype).eps))(projection)
