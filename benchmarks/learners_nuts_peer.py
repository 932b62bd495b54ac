"""Hierarchical Q-learning in NumPyro, with the priors of `fit`. See learners.py.

Usage: python learners_nuts_peer.py DATA.npz OUT.npz
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import ndtr, ndtri
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS


def define_model(choices, rewards, median_rationality):
    """`choices` (0 or 1) and `rewards` have shape (trials, people)."""
    center = numpyro.sample("center", Normal(0, 1.2).expand([2]))
    scale = jnp.exp(numpyro.sample("log_scale", Normal(np.log(0.8), 0.6).expand([2])))
    correlation = jnp.tanh(numpyro.sample("correlation", Normal(0, 0.5)))
    first, second = numpyro.sample("noise", Normal(0, 1).expand([2, choices.shape[1]]))
    second = correlation * first + jnp.sqrt(1 - correlation**2) * second
    learning_rate = ndtr(ndtri(0.3) + 0.8 * (center[0] + scale[0] * first))
    rationality = median_rationality * jnp.exp(1.2 * (center[1] + scale[1] * second))
    numpyro.deterministic("traits", jnp.column_stack([learning_rate, rationality]))

    def learn_trial(values, trial):
        choice, reward = trial
        is_chosen = jnp.stack([1 - choice, choice])
        return values + is_chosen * learning_rate * (reward - values), values[1] - values[0]

    _, differences = jax.lax.scan(learn_trial, jnp.zeros((2, choices.shape[1])), (choices, rewards))
    log_odds = (2 * choices - 1) * rationality * differences
    numpyro.factor("choices", jax.nn.log_sigmoid(log_odds).sum())


def main(data_path, output_path):
    data, started = np.load(data_path), time.process_time()
    sampler = MCMC(NUTS(define_model), num_warmup=1000, num_samples=1000, progress_bar=False)
    sampler.run(jax.random.key(0), data["choices"], data["rewards"], data["median_rationality"])
    traits = np.asarray(sampler.get_samples()["traits"])
    np.savez(output_path, seconds=time.process_time() - started, traits=traits)


if __name__ == "__main__":
    main(*sys.argv[1:])
