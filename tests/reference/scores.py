"""Reference implementations of the score kernels, on lists of lists."""

from itertools import combinations
from math import exp, isqrt, log1p


def count_classes(n_pairs):
    return (1 + isqrt(1 + 8 * n_pairs)) // 2


def compute_linear_scores(rows, weights, intercepts):
    return [
        [
            sum(x * w for x, w in zip(row, coef, strict=True)) + intercept
            for coef, intercept in zip(weights, intercepts, strict=True)
        ]
        for row in rows
    ]


def argmax(rows):
    return [row.index(max(row)) for row in rows]


def select_top_k(rows, k):
    return [sorted(range(len(row)), key=lambda j: -row[j])[:k] for row in rows]


def tally_votes(rows):
    n_classes = count_classes(len(rows[0]))
    pairs = list(combinations(range(n_classes), 2))
    result = []
    for row in rows:
        votes, sums = [0] * n_classes, [0.0] * n_classes
        for (i, j), score in zip(pairs, row, strict=True):
            votes[j if score > 0 else i] += 1
            sums[j] += score
            sums[i] -= score
        totals = zip(votes, sums, strict=True)
        result.append([vote + total / (3 * (abs(total) + 1)) for vote, total in totals])
    return result


def normalize_scores(rows):
    result = []
    for row in rows:
        logs = [min(score, 0) - log1p(exp(-abs(score))) for score in row]
        max_log = max(logs)
        exponentials = [exp(log - max_log) for log in logs]
        total = sum(exponentials)
        result.append([value / total for value in exponentials])
    return result


def _solve_linear_system(matrix):
    """Solve the augmented `matrix` by Gauss-Jordan elimination with pivoting."""
    for k in range(len(matrix)):
        pivot = max(range(k, len(matrix)), key=lambda i: abs(matrix[i][k]))
        matrix[k], matrix[pivot] = matrix[pivot], matrix[k]
        matrix[k] = [value / matrix[k][k] for value in matrix[k]]
        for i, row in enumerate(matrix):
            if i != k:
                matrix[i] = [
                    a - row[k] * b for a, b in zip(row, matrix[k], strict=True)
                ]
    return [row[-1] for row in matrix]


def couple_probabilities(rows):
    """Solve the bordered system of pairwise coupling: Q p + b = 0, sum(p) = 1."""
    n_classes = count_classes(len(rows[0]))
    result = []
    for row in rows:
        system = [[0.0] * n_classes + [1.0, 0.0] for _ in range(n_classes)]
        for (i, j), p_j in zip(combinations(range(n_classes), 2), row, strict=True):
            system[i][i] += p_j**2
            system[j][j] += (1 - p_j) ** 2
            system[i][j] = system[j][i] = -p_j * (1 - p_j)
        system.append([1.0] * n_classes + [0.0, 1.0])
        result.append(_solve_linear_system(system)[:n_classes])
    return result
