"""Reference implementations of the label kernels, on lists of lists."""


def binarize(rows):
    """Return the sorted classes, and the sorted column indices of each row."""
    classes = sorted({label for row in rows for label in row})
    column_by_label = {label: column for column, label in enumerate(classes)}
    return classes, [sorted({column_by_label[label] for label in row}) for row in rows]


def unbinarize(column_indices, classes):
    """Return the tuple of labels for each row of `column_indices`."""
    return [tuple(classes[column] for column in row) for row in column_indices]
