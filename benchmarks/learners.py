"""Fits of learners: held-out log loss on real people, speed beside NUTS, and interval coverage.

Usage: python benchmarks/learners.py real DATA_DIRECTORY [NAME...]
       python benchmarks/learners.py speed [PEER_PYTHON]
       python benchmarks/learners.py coverage [--quick]

DATA_DIRECTORY holds two-step/, reversal/ and bandit/, each with a choices.csv; see
docs/measured/learners.md. The peer needs an environment of its own:

    python -m venv .peers/numpyro && .peers/numpyro/bin/pip install numpyro
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

import traitmap as tm

DATA_SETS = {
    "two-step": ("two_step", "hybrid"),
    "reversal": ("bandit", "q_learning"),
    "bandit": ("bandit", "q_learning"),
}
WORLD = tm.load_world("bandit", agent="q_learning")


def load_kernels(agent):
    world = tm.load_world("two_step", agent=agent, rationality=2, lapse=0, perseveration=0)
    tm.fit(world, tm.simulate(world, people=2, episodes=3), traits="learning_rate")


def score_real_people(directory, *names):
    for name in names or DATA_SETS:
        world, model = DATA_SETS[name]
        load_kernels(model)
        started = time.process_time()
        fit = tm.fit(world, Path(directory, name, "choices.csv"), models=model, hold_out="last:0.2")
        print(
            f"{name}: {model}, held-out log loss {fit.models['held_out_log_loss'][0]:.4f}, best "
            f"baseline {min(fit.baselines.values()):.4f}, {time.process_time() - started:.1f} CPU "
            f"s, warnings {[warning.code for warning in fit.warnings]}",
            flush=True,
        )


def compare_speed(peer_python=None):
    population = {"learning_rate": "beta(3, 5)", "rationality": "lognormal(4, 0.4)"}
    log = tm.simulate(WORLD, population, people=100, episodes=200).log
    load_kernels("q_learning")
    started = time.process_time()
    fit = tm.fit(WORLD, log, traits=list(population), lapse=0, perseveration=0)
    seconds = time.process_time() - started
    print(f"100 people x 200 trials: {seconds:.2f} CPU s", flush=True)
    if peer_python is None:
        return
    with tempfile.TemporaryDirectory() as directory:
        data, output = Path(directory, "data.npz"), Path(directory, "output.npz")
        np.savez(
            data,
            choices=(log["action"] == "arm_2").to_numpy(float).reshape(100, 200).T,
            rewards=log["reward"].to_numpy().reshape(100, 200).T,
            median_rationality=fit.model.hierarchy.traits["rationality"].median,
        )
        script = Path(__file__).with_name("learners_nuts_peer.py")
        subprocess.run([peer_python, script, data, output], check=True)
        peer = dict(np.load(output))
    print(f"NUTS: {peer['seconds']:.1f} CPU s, {peer['seconds'] / seconds:.1f} times as long")
    for trait, draws in zip(population, peer["traits"].T, strict=True):
        rows = fit.people.xs(trait, level="trait")
        correlation = np.corrcoef(rows["mean"], draws.mean(axis=1))[0, 1]
        ratio = np.median(rows["sd"] / draws.std(axis=1))
        print(f"{trait}: means correlate at {correlation:.4f}, median ratio of sds {ratio:.3f}")


def simulate_study(rng, person_count, trial_count):
    """Return a log, its people, and the true slopes. The transforms differ from those of `fit`."""
    covariates = pd.DataFrame(rng.normal(size=(person_count, 2)), columns=["age", "score"])
    slopes = rng.normal(0, 0.25, (4, 2))
    scores = covariates.to_numpy() @ slopes.T + rng.normal(0, 0.6, (person_count, 4))
    rates = 1 / (1 + np.exp(0.6 - scores[:, :2]))
    traits = {
        "learning_rate": rates[:, 0],
        "loss_learning_rate": rates[:, 1],
        "rationality": 5 * np.exp(0.6 * scores[:, 2]),
        "perseveration": 0.4 + 0.7 * scores[:, 3],
    }
    derivatives = [*(rates * (1 - rates)).mean(axis=0), 0.6 * traits["rationality"].mean(), 0.7]
    people = pd.DataFrame(traits).assign(person=[f"p{index:03}" for index in range(person_count)])
    log = tm.simulate(WORLD, people, episodes=trial_count, seed=int(rng.integers(2**31))).log
    effects = pd.DataFrame(slopes * np.c_[derivatives], list(traits), covariates.columns)
    return log, people.join(covariates), effects.stack()


def measure_coverage(*flags):
    study_count, covered = 30 if "--quick" in flags else 200, {}
    for seed in range(study_count):
        log, people, effects = simulate_study(np.random.default_rng(seed), 50, 80)
        traits, covariates = (list(level.unique()) for level in map(effects.index.unique, (0, 1)))
        table = people[["person", *covariates]]
        fit = tm.fit(WORLD, log, traits=traits, people_table=table, covariates=covariates, lapse=0)
        for trait in traits:
            rows = fit.people.xs(trait, level="trait")
            is_covered = people.set_index("person")[trait].between(rows["low"], rows["high"])
            covered.setdefault(trait, []).append(is_covered.mean())
        rows = fit.coefficients.set_index(["trait", "covariate"]).loc[effects.index]
        covered.setdefault("coefficients", []).append(
            effects.between(rows["low"], rows["high"]).mean()
        )
        covered.setdefault("converged", []).append(fit.converged)
    for name, values in covered.items():
        margin = norm.ppf(0.975) * np.std(values) / np.sqrt(study_count)
        print(f"{name}: {np.mean(values):.1%} ± {margin:.1%} in {study_count} studies")


if __name__ == "__main__":
    commands = {"real": score_real_people, "speed": compare_speed, "coverage": measure_coverage}
    commands[sys.argv[1]](*sys.argv[2:])
