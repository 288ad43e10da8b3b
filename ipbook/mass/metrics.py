"""How good a classifier's probabilities are, and how well it notices out-of-distribution inputs."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import entr, log_softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from ipbook.arrays import Array, as_array

BINS = 15


def scores(logits: Any, y: Any) -> dict[str, float]:
    """Return accuracy, NLL, Brier score, predictive entropy and calibration error.

    `logits` are logits or log-probabilities, a row for each example, and `y` class numbers. NLL
    and entropy are in nats. The Brier score is averaged over classes, as in the MASS talk; the
    textbook's sum is larger by the number of classes. The calibration error is the mean gap
    between confidence and accuracy, over 15 bins of equal width.

    >>> round(scores(np.zeros((1, 10)), [3])["brier"], 4)
    0.09
    """
    log_p, labels = _checked(logits, y)
    truth = np.eye(log_p.shape[1], dtype=bool)[labels]
    bins = reliability(log_p, labels)
    gaps = np.abs(np.subtract(bins["confidence"], bins["accuracy"]))
    return {
        "accuracy": float((log_p.argmax(1) == labels).mean()),
        "nll": float(-log_p[truth].mean()),
        "brier": float(((np.exp(log_p) - truth) ** 2).mean()),
        "entropy": float(predictive_entropy(log_p).mean()),
        "calibration_error": float(np.average(gaps, weights=bins["count"])),
    }


def predictive_entropy(logits: Any) -> Array:
    """Return the entropy of each prediction, in nats."""
    return entr(np.exp(log_softmax(as_array(logits).astype(float), axis=1))).sum(1)


def reliability(logits: Any, y: Any) -> dict[str, list[float]]:
    """Return the number, count, mean confidence and accuracy of each occupied confidence bin."""
    log_p, labels = _checked(logits, y)
    confidence, right = np.exp(log_p.max(1)), log_p.argmax(1) == labels
    place = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins, place, count = np.unique(place, return_inverse=True, return_counts=True)
    return {
        "bin": bins.tolist(),
        "count": count.tolist(),
        "confidence": (np.bincount(place, confidence) / count).tolist(),
        "accuracy": (np.bincount(place, right) / count).tolist(),
    }


def fit_temperature(logits: Any, y: Any) -> float:
    """Return the divisor of the logits, from 0.01 to 100, that minimises the NLL."""
    log_p, labels = _checked(logits, y)

    def nll(log_temperature: float) -> float:
        scaled = log_softmax(log_p / np.exp(log_temperature), axis=1)
        return -scaled[np.arange(len(labels)), labels].mean()

    return float(np.exp(minimize_scalar(nll, bounds=np.log([0.01, 100])).x))


def detection(familiar: Any, foreign: Any) -> dict[str, float]:
    """Say how well a score separates out-of-distribution inputs, which should score higher.

    Give the scores of the in-distribution inputs first. Returns the area under the ROC curve, and
    the average precision with the "out" or the "in" inputs as positives. Chance is 0.5 for the
    first, and the positives' share for the others.
    """
    score = np.concatenate([as_array(familiar), as_array(foreign)]).astype(float)
    is_out = np.arange(len(score)) >= len(familiar)
    return {
        "auroc": float(roc_auc_score(is_out, score)),
        "precision_out": float(average_precision_score(is_out, score)),
        "precision_in": float(average_precision_score(~is_out, -score)),
    }


def _checked(logits: Any, y: Any) -> tuple[Array, Array]:
    values, labels = as_array(logits).astype(float), as_array(y)
    if values.ndim != 2 or not len(values) or labels.shape != values.shape[:1]:
        raise ValueError(
            f"The logits have shape {values.shape} and the labels {labels.shape}. "
            "Give a row of logits and one label for each example."
        )
    if not set(labels.tolist()) <= set(range(values.shape[1])):
        raise ValueError(f"Give labels as class numbers from 0 to {values.shape[1] - 1}.")
    if not np.isfinite(values.max(1)).all():
        raise ValueError("The logits contain NaN or infinity. Check that training converged.")
    if values.shape[1] > 1 and (values > 0).all() and np.allclose(values.sum(1), 1):
        raise ValueError("These look like probabilities. Pass their logarithms.")
    return log_softmax(values, axis=1), labels.astype(int)
