"""The points in trait space over which every person's traits are integrated out.

Up to three traits get a grid that is dense where posteriors are narrow. More get quasi-random
points from a mixture of the population and the people's posteriors. Either way each point has a
volume, and an integral is a weighted sum.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from traitmap.inference.traits.hierarchy.kernels import exponentiate_rows
from traitmap.inference.traits.hierarchy.sobol import sample_sobol

MAX_GRID_TRAITS = 3
_INITIAL_LINE_COUNTS = {1: 48, 2: 20, 3: 11}  # By trait count.
_MAX_GRID_POINTS = {1: 512, 2: 2500, 3: 14_000}
MAX_ABSOLUTE_SCORE = 12.0
_MAX_MIXTURE_COMPONENTS = 512
_MIN_SAMPLING_EFFICIENCY = 0.35
_QUANTILE_BIN_COUNT = 256
# A posterior with more mass on one point is too narrow for the quadrature.
_MAX_GRID_POINT_MASS, _MAX_SAMPLED_POINT_MASS = 0.5, 0.2


class Normals(NamedTuple):
    """Several multivariate normal distributions over scores."""

    means: np.ndarray
    covariances: np.ndarray

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviation of each trait."""
        return np.sqrt(np.einsum("ntt->nt", self.covariances))

    def compute_log_density(self, monomials: np.ndarray) -> np.ndarray:
        """Return shape (distributions, points), up to one constant. See `Quadrature.monomials`."""
        return self.compute_coefficients() @ monomials.T

    def compute_coefficients(self) -> np.ndarray:
        """Return the factors of the monomials in each log density."""
        precision = np.linalg.inv(self.covariances)
        linear = np.einsum("nst,nt->ns", precision, self.means)
        constant = (linear * self.means).sum(axis=1) + np.linalg.slogdet(self.covariances)[1]
        quadratic = precision.reshape(len(linear), -1)
        return np.column_stack([-constant / 2, linear, -quadratic / 2])


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The points' scores and log volumes, and the edges of each trait's bins."""

    scores: np.ndarray
    log_volume: np.ndarray
    edges: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def is_grid(self) -> bool:
        """Whether each point is the center of a box of bins."""
        return len(self.edges) <= MAX_GRID_TRAITS

    @cached_property
    def monomials(self) -> np.ndarray:
        """1, the scores and their pairwise products, in which a normal log density is linear."""
        return compute_monomials(self.scores)

    @cached_property
    def single_monomials(self) -> np.ndarray:
        """`monomials` in single precision."""
        return self.monomials.astype(np.float32)

    @cached_property
    def bins(self) -> np.ndarray:
        """Each point's bin, by trait."""
        pairs = zip(self.edges, self.scores.T, strict=True)
        return np.column_stack([np.searchsorted(edges[1:-1], scores) for edges, scores in pairs])

    @cached_property
    def widths(self) -> np.ndarray:
        """The side lengths of each point's box, which are 0 unless the points form a grid."""
        pairs = zip(self.edges, self.bins.T, strict=True)
        return np.column_stack([np.diff(edges)[bins] for edges, bins in pairs]) * self.is_grid

    def jitter_scores(self, indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a uniform draw from the box of each point in `indices`."""
        widths = self.widths[indices]
        return self.scores[indices] + widths * rng.uniform(-0.5, 0.5, widths.shape)

    def count_unresolved(self, posteriors: np.ndarray) -> int:
        """Return the number of `posteriors` that rest on too few points for reliable intervals."""
        max_mass = _MAX_GRID_POINT_MASS if self.is_grid else _MAX_SAMPLED_POINT_MASS
        return int((posteriors.max(axis=1) > max_mass).sum())

    def fit_normals(self, posteriors: np.ndarray) -> Normals:
        """Match the moments of `posteriors`, adding the variance that the points cannot resolve."""
        count, sums = len(self.edges), posteriors @ self.monomials
        means, products = sums[:, 1 : count + 1], sums[:, count + 1 :].reshape(-1, count, count)
        covariances = products - means[:, :, None] * means[:, None, :]
        if self.is_grid:
            pairs = zip(self.edges, means.T, strict=True)
            unresolved = np.column_stack([_interpolate_spacing(*pair) for pair in pairs]) ** 2 / 12
        else:
            median_variance = np.median(np.einsum("ntt->nt", covariances), axis=0) + 1e-3
            unresolved = 2 * median_variance * (posteriors**2).sum(axis=1, keepdims=True)
        return Normals(means, covariances + unresolved[:, :, None] * np.eye(count))


def create_quadrature(trait_count: int, rng: np.random.Generator) -> Quadrature:
    """Return coarse points that cover the prior."""
    if trait_count > MAX_GRID_TRAITS:
        prior = Normals(np.zeros((1, trait_count)), 1.6**2 * np.eye(trait_count)[None])
        return sample_mixture(prior, np.ones(1), 2048, rng)
    axis = 1.5 * np.sinh(np.linspace(-2.1, 2.1, 2 * _INITIAL_LINE_COUNTS[trait_count] + 1))
    return _build_grid([axis] * trait_count)


def refine_quadrature(
    quadrature: Quadrature,
    posteriors: np.ndarray,
    populations: Normals,
    max_point_count: int,
    rng: np.random.Generator,
) -> Quadrature:
    """Return points that resolve `posteriors` and `populations`, or `quadrature` if it does."""
    if quadrature.is_grid:
        return _refine_grid(quadrature, posteriors, populations, max_point_count)
    trait_count = len(quadrature.edges)
    center = populations.means.mean(axis=0, keepdims=True)
    covariance = (populations.covariances.mean(axis=0) + np.cov(populations.means.T))[None]
    log_density = Normals(center, covariance).compute_log_density(quadrature.monomials)[0]
    weights = softmax(log_density + quadrature.log_volume)
    final_size = min(2 ** int(np.log2(max_point_count)), 1024 * 2**trait_count, 2**15)
    is_efficient = 1 / (weights @ weights) > _MIN_SAMPLING_EFFICIENCY * final_size
    if len(quadrature) >= final_size and is_efficient:
        return quadrature
    # Favor the people whose posteriors a sample from the population would rarely hit.
    people = quadrature.fit_normals(posteriors[:_MAX_MIXTURE_COMPONENTS])
    log_density = logsumexp(populations.compute_log_density(compute_monomials(people.means)), 0)
    log_priority = -log_density / 2 - np.linalg.slogdet(people.covariances)[1] / 4
    priority = np.exp(np.minimum(log_priority - np.median(log_priority), 2.5))
    # Every component is widened, which bounds the volume of a point in a tail.
    diagonal = covariance * np.eye(trait_count)
    mixture = Normals(
        np.concatenate([center, center, people.means]),
        np.concatenate([covariance + 0.3 * diagonal, 3.5 * diagonal, 2 * people.covariances]),
    )
    proportions = np.concatenate([[0.5, 0.125], 0.375 * priority / priority.sum()])
    size = final_size if len(quadrature) >= 4096 else min(4096, final_size)
    return sample_mixture(mixture, proportions, size, rng)


def _refine_grid(
    grid: Quadrature, posteriors: np.ndarray, populations: Normals, max_point_count: int
) -> Quadrature:
    trait_count, people = len(grid.edges), grid.fit_normals(posteriors)
    means = np.concatenate([people.means, populations.means])
    deviations = np.concatenate([people.deviations, populations.deviations])
    precisions = np.linalg.inv(np.concatenate([people.covariances, populations.covariances]))
    # The spacing must resolve each marginal, and each conditional across a diagonal ridge.
    spacings = np.minimum(0.7 * deviations, 1.5 / np.sqrt(np.einsum("ntt->nt", precisions)))
    # A curved ridge has a wide normal approximation, but its mass lies on few points.
    peaked = np.flatnonzero(posteriors.max(axis=1) > 0.2)
    spacings[peaked] = np.minimum(spacings[peaked], grid.widths[posteriors[peaked].argmax(1)] / 2)
    bounds = np.array([(means - 4 * deviations).min(0), (means + 4 * deviations).max(0)])
    low, high = bounds.clip(-MAX_ABSOLUTE_SCORE, MAX_ABSOLUTE_SCORE)
    meshes = np.linspace(low, high, 400)
    widening = np.hypot(1, (meshes[:, None] - means) / (2 * deviations))
    densities = (1 / (spacings * widening)).max(axis=1)
    line_counts = np.cumsum(densities * (meshes[1] - meshes[0]), axis=0)
    budget = min(max_point_count, _MAX_GRID_POINTS[trait_count])
    thinning = max(1, (line_counts[-1].prod() / budget) ** (1 / trait_count))

    def is_sufficient(edges: np.ndarray, mesh: np.ndarray, density: np.ndarray) -> bool:
        margin = (mesh[-1] - mesh[0]) / 8
        covers_range = edges[0] <= mesh[0] + margin and edges[-1] >= mesh[-1] - margin
        coarseness = np.quantile(_interpolate_spacing(edges, mesh) * density, 0.9)
        return covers_range and coarseness < 1.4 * thinning

    if all(map(is_sufficient, grid.edges, meshes.T, densities.T)):
        return grid
    return _build_grid(
        [
            np.interp(np.linspace(0, counts[-1], 2 * int(counts[-1] / thinning) + 1), counts, mesh)
            for counts, mesh in zip(line_counts.T, meshes.T, strict=True)
        ]
    )


def _build_grid(axes: list[np.ndarray]) -> Quadrature:
    """Return the product of `axes`, along each of which bin edges and points alternate."""
    coordinates = np.meshgrid(*(axis[1::2] for axis in axes), indexing="ij")
    widths = np.meshgrid(*(np.diff(axis[::2]) for axis in axes), indexing="ij")
    return Quadrature(
        np.column_stack([scores.ravel() for scores in coordinates]),
        np.log(widths).sum(axis=0).ravel(),
        [axis[::2] for axis in axes],
    )


def sample_mixture(
    mixture: Normals, proportions: np.ndarray, size: int, rng: np.random.Generator
) -> Quadrature:
    """Return `size` quasi-random points from the `mixture` with these `proportions`."""
    uniform = sample_sobol(size, mixture.means.shape[1] + 1, rng)
    component = np.searchsorted(np.cumsum(proportions)[:-1], uniform[:, 0])
    factors = np.linalg.cholesky(mixture.covariances)[component]
    scores = mixture.means[component] + np.einsum("gst,gt->gs", factors, ndtri(uniform[:, 1:]))
    densities = np.matmul(
        compute_monomials(scores), mixture.compute_coefficients().T, dtype=np.float32
    )
    log_density = exponentiate_rows(densities) + np.log(densities @ proportions.astype(np.float32))
    scores = scores.clip(-MAX_ABSOLUTE_SCORE, MAX_ABSOLUTE_SCORE)
    # With equal counts, an extreme person's whole posterior would lie in one very wide bin.
    levels = (1 - np.cos(np.linspace(0, np.pi, _QUANTILE_BIN_COUNT + 1))) / 2
    edges = np.quantile(scores, levels, axis=0)
    return Quadrature(scores, -log_density, list(edges.T))


def compute_monomials(scores: np.ndarray) -> np.ndarray:
    products = (scores[:, :, None] * scores[:, None, :]).reshape(len(scores), -1)
    return np.column_stack([np.ones(len(scores)), scores, products])


def _interpolate_spacing(edges: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.interp(scores, (edges[1:] + edges[:-1]) / 2, np.diff(edges))
