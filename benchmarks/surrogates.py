"""The speed of the neural user models, and the accuracy of their posteriors.

    python benchmarks/surrogates.py                  # simulation and live predictions
    python benchmarks/surrogates.py training --full  # the default model against the ANP, on the CPU
    python benchmarks/surrogates.py posterior --full # the learned posterior against exact ones
    python benchmarks/surrogates.py meta             # MAML and Reptile, at a size for one core

The scores of every baseline, and the assistant's, come from examples/papers/user_models_*.py.
"""

import time

import numpy as np
import pandas as pd
import torch
from cyclopts import App

import traitmap as tm
from traitmap.logs import read_behavior_log
from traitmap.simulators import Gridworld, WorldUsers, sample
from traitmap.surrogates import predict, train
from traitmap.surrogates.constants import EVALUATION_STREAM, TRAINING_STREAM
from traitmap.surrogates.devices import select_device
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.metrics import aggregate_metrics, compute_step_metrics
from traitmap.surrogates.networks.inference import predict_rows
from traitmap.surrogates.reference_models import (
    predict_by_lookup,
    predict_by_oracle,
    predict_by_population,
)

app = App()

# Another implementation's figures for the two planners, on 1,000 users.
REFERENCE = {
    "bounded": [0.365, 0.134, 0.073, 0.073, 0.355, 0.741, 0.57, 0.795, 0.926, 0.982],
    "long": [0.258, 0.144, 0.114, 0.113, 0.371, 0.699, 0.62, 0.736, 0.880, 0.927],
}


@app.default
def measure_inference():
    """Measure what takes no long training."""
    grid = Gridworld()
    grid.draw_histories(1, 1, np.random.default_rng(0))
    start_time = time.process_time()
    log = grid.draw_histories(200, 10, np.random.default_rng(1)).log
    rate = 2000 / (time.process_time() - start_time)
    print(f"Gridworld episodes per second and core: {rate:,.0f}")

    torch.set_num_threads(1)
    models = {
        "default": tm.surrogates.Surrogate.load("gridworld"),
        "ANP": train(grid, model="anp", users=20, updates=1, device="cpu"),
    }
    for name, model in models.items():
        milliseconds = measure_step_milliseconds(model, log[:1000])
        print(f"Time to predict and record a step, {name}: {milliseconds:.3f} ms")

    user = train(grid, model="maml", users=20, updates=1, device="cpu").new_user()
    for _, _, _, *state, action in log[:50].itertuples(index=False):
        user.observe(state, action)
    start_time = time.process_time()
    user.predict(state)
    print(f"Time to predict after 50 steps, MAML: {time.process_time() - start_time:.2f} s")


def measure_step_milliseconds(model, log):
    start_time = time.process_time()
    for _, episode, step, *state, action in log.itertuples(index=False):
        if episode == step == 0:
            user = model.new_user()
        elif step == 0:
            user.new_episode()
        user.predict(state)
        user.observe(state, action)
    return 1000 * (time.process_time() - start_time) / len(log)


@app.command(name="planners")
def describe_planners(*, users: int = 1000):
    """Describe both populations of gridworld planners, beside another implementation's."""
    for variant, reference in REFERENCE.items():
        grid = Gridworld(variant=variant)
        histories, single_episodes = sample(grid, users), sample(grid, users, episodes=1)
        log, scored = histories.log, histories.log["step"] > 0
        last = log[log["step"] == 9].join(histories.parameters, on="person")
        by_lookup = (
            select_likelihoods(log, predict_by_lookup(histories))[scored]
            .groupby(log["episode"])
            .mean()
        )
        measurements = log["action"][scored].value_counts(normalize=True, sort=False).to_dict() | {
            "repeats its action": (log["action"] == log["action"].shift())[scored].mean(),
            "ends on the reward": last.eval("x == reward_x and y == reward_y").mean(),
            "lookup after 0": by_lookup[0],
            "lookup after 9": by_lookup[9],
            "oracle": select_likelihoods(
                single_episodes.log, predict_by_oracle(grid, single_episodes, 0)
            )[single_episodes.log["step"] > 0].mean(),
        }
        print(pd.DataFrame({variant: measurements}).assign(reference=reference).round(3))


def select_likelihoods(log, probabilities):
    return pd.Series(probabilities[log.index, log["action"].cat.codes])


@app.command(name="training")
def compare_training(*, full: bool = False):
    """Train the ANP, then the default model on half as many examples."""
    users, updates = (10_000, 4000) if full else (2000, 1000)
    for model, update_count, batch_size in [("anp", updates, 4), ("default", updates // 16, 32)]:
        options = {"users": users, "updates": update_count, "batch_size": batch_size}
        best = train("gridworld", model=model, device="cpu", **options).best_validation
        print(f"{model}: held-out log loss {best.log_loss:.3f} in {best.cpu_seconds:.0f} CPU s")


@app.command(name="meta")
def compare_meta_learners(simulator: str = "gridworld", *, users: int = 200, seed: int = 0):
    """Score one random step of five episodes per user, since each prediction needs fine-tuning."""
    loaded = tm.simulators.load_simulator(simulator)
    histories = sample(loaded, users, seed=(seed, EVALUATION_STREAM))
    log = histories.log
    candidates = log[log["episode"].isin([0, 1, 2, 5, 9]) & (log["step"] > 0)]
    rows = candidates.groupby(["person", "episode"]).sample(random_state=seed).index
    is_scored = log.index.isin(rows)
    steps = log.loc[is_scored, ["person", "episode"]]
    actions = log.loc[is_scored, "action"].cat.codes.to_numpy()

    def print_scores(name, probabilities):
        scored = steps.assign(model=name, **compute_step_metrics(probabilities, actions))
        by_episode = aggregate_metrics(scored, ["episode"])
        table = pd.concat([by_episode, aggregate_metrics(scored, ["model"])])
        print(name, table.round(3).to_string(), "", sep="\n", flush=True)

    training = sample(loaded, 1000, episodes=3, seed=(seed, TRAINING_STREAM))
    print_scores("population", predict_by_population(training, histories, is_scored, {}, seed))
    device = select_device(None)
    options = {"users": 1000, "episodes": 3, "batch_size": 4, "width": 32, "layers": 3}
    for name in ("shipped", "transformer", "maml", "reptile"):
        if name == "shipped":
            model = tm.surrogates.Surrogate.load(simulator)
        else:
            model = train(loaded, model=name, updates=1000, window=100, seed=seed, **options)
        encoded = EncodedHistories(histories, model.vocabulary)
        print_scores(
            name, predict_rows(model.network, model.vocabulary, encoded, is_scored, device)
        )


@app.command(name="posterior")
def compare_posteriors(*, full: bool = False):
    """Infer the traits of noisy planners by the network, by `fit`, and exactly on a grid."""
    ranges = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    world = tm.load_world("examples/ankle-rehab.toml", rationality=2, ability=0.8)
    model = train(WorldUsers(world, ranges), users=50_000, updates=2000 if full else 300)
    people = tm.simulate(world, ranges, people=1000, steps=25, seed=7)
    truth = people.people.set_index("person")
    grid = tm.Population.of(2048, **ranges).draws
    log = read_behavior_log(world, people.log)
    policy = tm.planning.log_policy(world, **grid)[:, 0]
    weights = np.exp(pd.DataFrame(policy.T[log.state_action]).groupby(log.person).sum().to_numpy())
    weights /= weights.sum(axis=1, keepdims=True)
    estimates_by_method = {
        "network": predict(model, people.log).to_dict()["people"],
        "fit": tm.fit(world, people.log, traits=ranges, lapse=0, rationality=2).to_dict()["people"],
    }
    for trait, values in grid.items():
        exact = weights @ values
        standard_deviation = np.sqrt(weights @ values**2 - exact**2).mean()
        print(f"{trait}: the exact posterior's mean standard deviation is {standard_deviation:.3f}")
        tables = {
            method: pd.DataFrame([estimates[person][trait] for person in log.people], log.people)
            for method, estimates in estimates_by_method.items()
        }
        for method, table in tables.items():
            covered = truth[trait].between(table["low"], table["high"]).mean()
            distance = abs(table["mean"] - exact).mean()
            print(f"  {method}: 90% intervals cover {covered:.3f}")
            print(f"  {method}: distance to the exact mean {distance:.4f}")


if __name__ == "__main__":
    app()
