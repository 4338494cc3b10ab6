"""Drop-in replacements for the label binarizers of `sklearn.preprocessing`."""

from ovx._labels import LabelBinarizer, MultiLabelBinarizer, label_binarize

__all__ = ["LabelBinarizer", "MultiLabelBinarizer", "label_binarize"]
