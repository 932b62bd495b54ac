"""The default model of `fit_money`, with the same priors, in NumPyro. See fit_money.py.

Usage: python fit_nuts_peer.py CHOICES.csv OUT.npz
"""

import sys
import time
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import expit, logit, ndtr, ndtri
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS

TRAITS = ("impatience", "curvature", "rationality", "lapse")


def define_model(price, delays, delay_index, chose_now, typical_rate):
    """Choices are arranged by person and question, and `delay_index` indexes `delays`."""
    center = numpyro.sample("center", Normal(0, 1.2).expand([4]))
    log_scale = numpyro.sample("log_scale", Normal(np.log(0.8), 0.6).expand([4]))
    partial = jnp.tanh(numpyro.sample("correlation", Normal(0, 0.5).expand([6])))
    cholesky = jnp.eye(4)
    for pair, (column, row) in enumerate(combinations(range(4), 2)):
        cholesky = cholesky.at[row, column].set(cholesky[row, row] * partial[pair])
        cholesky = cholesky.at[row, row].multiply(jnp.sqrt(1 - partial[pair] ** 2))
    noise = numpyro.sample("noise", Normal(0, 1).expand([len(price), 4]))
    z = center + noise @ cholesky.T * jnp.exp(log_scale)
    log_rate = jnp.log(typical_rate) + 2.5 * z[:, [0]]
    curvature, rationality = jnp.exp(0.5 * z[:, [1]]), 2 * jnp.exp(z[:, [2]])
    lapse = ndtr(ndtri(0.01) + 0.8 * z[:, [3]])
    numpyro.deterministic("traits", jnp.hstack([jnp.exp(log_rate), curvature, rationality, lapse]))
    # Minus the logit of the discount weight 1 / (1 + (k d)^s).
    impatience = jnp.take_along_axis(curvature * (log_rate + jnp.log(delays)), delay_index, axis=1)
    odds = (2 * chose_now - 1) * rationality * (price + impatience)
    numpyro.factor("choices", jnp.log(lapse / 2 + (1 - lapse) * expit(odds)).sum())


def main(choices, output_path):
    rows = np.loadtxt(choices, delimiter=",", skiprows=1)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    person, now, later, delay, chose_now = rows.T[:5].reshape(5, len(set(rows[:, 0])), -1)
    delays, delay_index = np.unique(delay, return_inverse=True)
    typical_rate = np.exp(-np.log(np.unique(rows[:, 1:4], axis=0)[:, 2]).mean())
    started = np.array([time.perf_counter(), time.process_time()])
    sampler = MCMC(NUTS(define_model), num_warmup=1000, num_samples=1000, progress_bar=False)
    sampler.run(jax.random.key(0), logit(now / later), delays, delay_index, chose_now, typical_rate)
    draws = {name: np.asarray(value) for name, value in sampler.get_samples().items()}
    seconds = [time.perf_counter(), time.process_time()] - started
    np.savez(output_path, seconds=seconds, person=person[:, 0], **draws)


if __name__ == "__main__":
    main(*sys.argv[1:])
