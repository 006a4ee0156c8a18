"""A one-dimensional variational Gaussian mixture, fitted to weighted values.

The model and priors are those of scikit-learn's `BayesianGaussianMixture` with a Dirichlet
process prior, which accepts no sample weights. With weights, a column of a million rows is fitted
as a few hundred values and their counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, logsumexp

from nidaug.storage import stored

MAX_MODES = 10
MIN_WEIGHT = 0.005
CONCENTRATION = 0.001
_VARIANCE_FLOOR = 1e-6
_MAX_UNBINNED_VALUES = 256
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-6


@stored("mixture", "weights", "means", deviations="stds")
@dataclass
class Mixture:
    """The weight, mean and standard deviation of each mode of a Gaussian mixture."""

    weights: np.ndarray
    means: np.ndarray
    stds: np.ndarray

    def compute_log_joint(self, values: np.ndarray) -> np.ndarray:
        """Return log p(value, mode), shaped [modes, values]."""
        z_scores = (values - self.means[:, None]) / self.stds[:, None]
        log_scale = np.log(self.weights / self.stds) - 0.5 * np.log(2 * np.pi)
        return log_scale[:, None] - 0.5 * z_scores**2

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        return logsumexp(self.compute_log_joint(values), axis=0)

    def predict_modes(self, values: np.ndarray) -> np.ndarray:
        return self.compute_log_joint(values).argmax(axis=0)

    def select_modes(self, modes: np.ndarray) -> Mixture:
        """Return the renormalized mixture of `modes`, given as indices or as a mask."""
        weights = self.weights[modes]
        return Mixture(weights / weights.sum(), self.means[modes], self.stds[modes])


@dataclass
class Bins:
    """The mean, total weight and variance of the values in each bin, in ascending order."""

    means: np.ndarray
    counts: np.ndarray
    variances: np.ndarray


def fit_mixture(values: np.ndarray, counts: np.ndarray, max_modes: int = MAX_MODES) -> Mixture:
    """Fit at most `max_modes` modes to the sorted unique `values`, weighted by `counts`."""
    bins = _bin_values(values, counts)
    fits = [run_variational_em(bins, initial) for initial in _initialize_modes(bins, max_modes)]
    pruned = [fit.select_modes(fit.weights > MIN_WEIGHT) for fit in fits]
    return max(pruned, key=lambda fit: fit.compute_log_density(bins.means) @ bins.counts)


def run_variational_em(
    bins: Bins, responsibilities: np.ndarray, max_iterations: int = _MAX_ITERATIONS
) -> Mixture:
    """Run variational EM on `bins` from the initial `responsibilities`, shaped [modes, bins]."""
    total = bins.counts.sum()
    prior_mean = bins.means @ bins.counts / total
    values = bins.means - prior_mean
    prior_variance = (values**2 + bins.variances) @ bins.counts / max(total - 1, 1)
    previous_sizes = np.zeros(len(responsibilities))
    for _ in range(max_iterations):
        mass = responsibilities * bins.counts
        sizes = mass.sum(axis=1) + 1e-14
        sample_means = mass @ values / sizes
        scatter = (mass * ((values - sample_means[:, None]) ** 2 + bins.variances)).sum(axis=1)
        dof = 1 + sizes  # the degrees of freedom, which equal the mean precision under this prior
        means = sizes * sample_means / dof
        variances = prior_variance + scatter + sizes * (_VARIANCE_FLOOR + sample_means**2 / dof)
        variances /= dof
        # Stick-breaking: each mode takes a Beta(dof, tail_mass) fraction of the remaining weight.
        tail_mass = CONCENTRATION + np.append(np.cumsum(sizes[:0:-1])[::-1], 0)
        if np.abs(sizes - previous_sizes).max() < _TOLERANCE * total:
            break
        previous_sizes = sizes

        digamma_sum = digamma(dof + tail_mass)
        log_remainder = np.append(0, np.cumsum(digamma(tail_mass) - digamma_sum)[:-1])
        log_weight = digamma(dof) - digamma_sum + log_remainder
        log_precision = digamma(dof / 2) - np.log(dof * variances / 2) - 1 / dof
        distances = ((values - means[:, None]) ** 2 + bins.variances) / variances[:, None]
        logits = (log_weight + log_precision / 2)[:, None] - distances / 2
        responsibilities = np.exp(logits - logits.max(axis=0))
        responsibilities /= responsibilities.sum(axis=0)

    stick_fractions = dof / (dof + tail_mass)
    weights = stick_fractions * np.append(1, np.cumprod(1 - stick_fractions)[:-1])
    return Mixture(weights / weights.sum(), means + prior_mean, np.sqrt(variances))


def _bin_values(values: np.ndarray, counts: np.ndarray) -> Bins:
    if len(values) <= _MAX_UNBINNED_VALUES:
        return Bins(values, counts, np.zeros(len(values)))
    # Quantile edges isolate point masses. Edges at the widest gaps resolve the tail.
    half = _MAX_UNBINNED_VALUES // 2
    by_mass = np.searchsorted(counts.cumsum(), np.linspace(0, counts.sum(), half, endpoint=False))
    by_gap = np.argpartition(np.diff(values), -half // 2)[-half // 2 :] + 1
    by_width = np.searchsorted(values, np.linspace(values[0], values[-1], half // 2))
    edges = np.unique(np.concatenate([by_mass, by_mass + 1, by_gap, by_width]))
    edges = edges[edges < len(values)]
    mass = np.add.reduceat(counts, edges)
    means = np.add.reduceat(values * counts, edges) / mass
    offsets = values - np.repeat(means, np.diff(edges, append=len(values)))
    return Bins(means, mass, np.add.reduceat(offsets**2 * counts, edges) / mass)


def _initialize_modes(bins: Bins, max_modes: int) -> list[np.ndarray]:
    """Return two initial responsibility matrices: equal-mass modes, and farthest-point modes."""
    quantiles = (bins.counts.cumsum() - bins.counts / 2) / bins.counts.sum()
    by_mass = (quantiles * max_modes).astype(int)
    centers = bins.means[[bins.counts.argmax()]]
    for _ in range(max_modes - 1):
        distances = np.abs(bins.means - centers[:, None]).min(axis=0)
        centers = np.append(centers, bins.means[(distances * bins.counts).argmax()])
    by_distance = np.abs(bins.means - centers[:, None]).argmin(axis=0)
    return [(np.unique(modes)[:, None] == modes).astype(float) for modes in (by_mass, by_distance)]
