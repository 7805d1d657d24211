"""Directions in text space, in groups that vary independently of each other (independent subspace analysis)."""

import warnings

import numpy as np
from scipy import linalg
from scipy.optimize import linear_sum_assignment


def independent_aspects(centred: np.ndarray, aspects: int, dimension: int, seed: int) -> np.ndarray:
    """A projection, [aspects * dimension, text dimension], whose every `dimension` rows read one aspect.

    Rows are zero where the texts span too few directions to fill them.
    """
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    projection = np.zeros((aspects * dimension, centred.shape[1]), np.float32)
    variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[-len(projection) :]
    if len(kept) < max(aspects, 2):
        return projection
    scales, axes = np.sqrt(variances[kept]), axes[:, kept]
    analysis = FastICA(whiten=False, max_iter=50, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # directions of pure noise never settle
        sources = analysis.fit_transform(centred @ axes / scales)
    # Whitening made noise as loud as signal; give each source back the size that it has in the texts.
    sizes = np.linalg.norm(analysis.components_ * scales, axis=1)
    directions = sizes[:, None] * (analysis.components_ / scales) @ axes.T
    projection[_group(sources, sizes, aspects, dimension)] = directions
    return projection


def _group(sources: np.ndarray, sizes: np.ndarray, aspects: int, dimension: int) -> np.ndarray:
    """Each source's row in the projection, by spectral clustering into groups of at most `dimension`."""
    # Sources are uncorrelated, but those of one aspect still depend on each other, which shows in their magnitudes.
    magnitudes = np.abs(sources) - np.abs(sources).mean(0)
    dependence = np.abs(magnitudes.T @ magnitudes)
    np.fill_diagonal(dependence, 0)
    spectrum = np.linalg.eigh(dependence * np.sqrt(np.outer(sizes, sizes)))[1][:, -aspects:]  # [sources, aspects]
    pivots = linalg.qr(spectrum.T, pivoting=True)[2][:aspects]  # the sources least like each other
    affinity = np.abs(spectrum @ linalg.polar(spectrum[pivots].T)[0])
    return linear_sum_assignment(affinity.repeat(dimension, axis=1), maximize=True)[1]
