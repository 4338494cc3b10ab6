"""Label factorization, target validation and the binarizers."""

from ovx._labels.label_binarizer import LabelBinarizer, label_binarize
from ovx._labels.multilabel_binarizer import MultiLabelBinarizer

__all__ = ["LabelBinarizer", "MultiLabelBinarizer", "label_binarize"]
