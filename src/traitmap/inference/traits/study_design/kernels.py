"""The compiled loops of a simulated study: clustering episodes, and updating posteriors."""

import numpy as np
from numpy import float32

from traitmap.inference.traits.hierarchy.kernels import vectorized_kernel

_MAX_CLUSTERING_ITERATIONS, _CLUSTERING_TOLERANCE = 50, 1e-3


def cluster_points(points: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return the indicator matrix of shape (points, clusters). Some clusters may be empty."""
    rounded = points.round(4)[np.lexsort(points.round(4).T[::-1])]
    distinct = rounded[np.append(True, np.diff(rounded, axis=0).any(axis=1))]
    centers = distinct[np.unique(np.linspace(0, len(distinct) - 1, cluster_count).astype(int))]
    iteration_count = _MAX_CLUSTERING_ITERATIONS if len(distinct) > cluster_count else 1
    labels = _run_lloyd_iterations(np.ascontiguousarray(points.T), centers, iteration_count)
    return np.eye(cluster_count, dtype=np.float32)[labels]


@vectorized_kernel
def _run_lloyd_iterations(points: np.ndarray, centers: np.ndarray, max_count: int) -> np.ndarray:
    """Return the k-means labels of `points` (axes, points). SciPy's take 0.15 s to import."""
    size, previous_error = points.shape[1], 1e300
    labels, (distances, minima) = np.zeros(size, np.int32), np.empty((2, size), np.float32)
    for _ in range(max_count):
        for cluster in range(len(centers)):
            distances[:] = 0
            for axis in range(len(points)):
                for index in range(size):
                    distances[index] += (points[axis, index] - centers[cluster, axis]) ** 2
            for index in range(size):
                if cluster == 0 or distances[index] < minima[index]:
                    labels[index], minima[index] = cluster, distances[index]
        counts, error = np.zeros(len(centers)), 0.0
        for index in range(size):
            label = labels[index]
            counts[label], error = counts[label] + 1, error + minima[index]
            for axis in range(len(points)):
                centers[label, axis] += (points[axis, index] - centers[label, axis]) / counts[label]
        if error > (1 - _CLUSTERING_TOLERANCE) * previous_error:
            break
        previous_error = error
    return labels


@vectorized_kernel
def add_episodes(
    counts: tuple[np.ndarray, np.ndarray, np.ndarray],
    episodes: np.ndarray,
    log_table: np.ndarray,
    log_posteriors: np.ndarray,
    people: np.ndarray,
) -> None:
    """Add `counts[episodes] @ log_table` to `log_posteriors[people]`. `counts` is in CSR form."""
    offsets, cells, values = counts
    for index, episode in enumerate(episodes):
        total = log_posteriors[people[index]]
        for entry in range(offsets[episode], offsets[episode + 1]):
            row, count = log_table[cells[entry]], values[entry]
            for draw in range(len(total)):
                total[draw] += count * row[draw]


@vectorized_kernel
def compute_means(posteriors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `posteriors @ values.T`. BLAS is slow when `values` has so few rows."""
    means = np.empty((len(posteriors), len(values)), float32)
    for person in range(len(posteriors)):
        for axis in range(len(values)):
            total = float32(0)
            for draw in range(values.shape[1]):
                total += posteriors[person, draw] * values[axis, draw]
            means[person, axis] = total
    return means
