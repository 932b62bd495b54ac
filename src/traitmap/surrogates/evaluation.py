"""Score user models on newly simulated users."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.results import Overview, Result, ResultWarning
from traitmap.simulators import Simulator, load_simulator, sample
from traitmap.storage import FilePath, track_inputs
from traitmap.surrogates.constants import EVALUATION_STREAM, POPULATION_USER_RANGE, TRAINING_STREAM
from traitmap.surrogates.devices import select_device
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.metrics import GLOSSARY, aggregate_metrics, compute_step_metrics
from traitmap.surrogates.networks.inference import predict_rows
from traitmap.surrogates.reference_models import (
    predict_by_lookup,
    predict_by_oracle,
    predict_by_population,
)
from traitmap.surrogates.surrogate import Surrogate, list_shipped_models
from traitmap.worlds import World

_MAX_SUMMARY_COLUMNS = 5

ModelSource = Surrogate | FilePath


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """How well each model predicted new users.

    Attributes:
        simulator: The simulator's name.
        users: The number of simulated users.
        steps: One row for each model and scored step, with the three `METRICS`.
        idle_action: An easy action, without which the scores are also given.
        training_user_counts: The number of users from which each trained model learned.
        notes: The assumptions of the simulator and of the scoring.
        exclusions: The `excluded_rows` and `ignored_columns` of a table of users.
        warnings: Those of the simulator, and one for each model trained on other users.
    """

    simulator: str
    users: int
    steps: pd.DataFrame
    idle_action: str | None
    training_user_counts: Mapping[str, int]
    notes: list[str]
    exclusions: Mapping[str, Any]
    warnings: tuple[ResultWarning, ...] = ()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each metric and its standard error, by model and number of earlier episodes."""
        return aggregate_metrics(self.steps, ["model", "earlier_episodes"])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The same over all episodes, by model."""
        return aggregate_metrics(self.steps, ["model"])

    @cached_property
    def active_scores(self) -> pd.DataFrame:
        """The `scores` on steps where the user did not take the idle action."""
        return aggregate_metrics(
            self.steps[self.steps["action"] != self.idle_action], ["model", "earlier_episodes"]
        )

    def _build_overview(self) -> Overview:
        losses = self.overall["log_loss"].drop("oracle", errors="ignore")
        best = losses.idxmin()
        answer = (
            f"On {self.users:,} new users of {self.simulator}, {best} has the lowest log loss: "
            f"{losses[best]:.3f}."
        )
        if best != "population":
            answer += f" One policy for all users has {losses['population']:.3f}."
        return Overview(answer, glossary=GLOSSARY)

    def _format_summary(self) -> str:
        by_episode = self.scores["log_loss"].unstack(sort=False)
        columns = by_episode.columns
        if len(columns) > _MAX_SUMMARY_COLUMNS:
            columns = columns[np.unique([0, 1, 2, len(columns) // 2, len(columns) - 1])]
        table = by_episode[columns].rename(columns="after {}".format)
        overall = self.overall[["log_loss", "top1", "true_action_probability"]]
        table[["all", "top-1", "probability"]] = overall
        table, error = table.sort_values("all"), self.scores["log_loss_error"].max()
        trained = ", ".join(
            f"{name} on {count:,} users" for name, count in self.training_user_counts.items()
        )
        lines = [
            "Below: the log loss by number of earlier episodes and over all (lower is better),",
            "then top-1 accuracy and the mean probability of the true action.",
            "",
            table.rename_axis(index=None, columns=None).to_string(float_format="{:7.3f}".format),
            "",
            *[f"Standard errors of the log losses are at most {error:.3f}."] * (self.users > 1),
            f"Trained: {trained}.",
        ]
        return "\n".join([*lines, *self.notes])

    def _build_dict(self) -> dict[str, Any]:
        content = {
            "simulator": self.simulator,
            "users": self.users,
            "training_users": self.training_user_counts,
            "scores": _serialize_scores(self.scores),
            "notes": self.notes,
            **self.exclusions,
            "overall": self.overall.to_dict("index"),
        }
        return content | (
            {"active_scores": _serialize_scores(self.active_scores)} if self.idle_action else {}
        )


@track_inputs
def evaluate(
    simulator: Simulator | World | FilePath,
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] = (),
    *,
    users: int = 1000,
    episodes: int | None = None,
    earlier: Sequence[int] | None = None,
    oracle: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> Evaluation:
    """Simulate new users, and predict each of their steps from the steps before it.

    Two baselines are always scored. `population` is one policy for all users, fitted to other users
    unless a model has that name. `lookup` and the oracle may give the true action probability 0,
    so their log loss is that of their best mixture with the uniform distribution.

    Args:
        simulator: A `Simulator`, or anything that `load_simulator` takes.
        models: One or more models or their files. The default is the simulator's shipped model.
        users: The number of users to simulate.
        episodes: The episodes of each user. The default is the simulator's.
        earlier: Score only the episodes that follow these numbers of earlier ones.
        oracle: Also score the simulator itself, given each user's true parameters.
        seed: Seeds the simulation. No seed repeats a user of `train`.
        device: A PyTorch device. The default is a CUDA GPU if there is one.

    Returns:
        The metrics of each model on each scored step, with their aggregates.

    Raises:
        InputError: An option is invalid, or a model cannot be loaded or does not match the
            simulator's states and actions.
    """
    simulator, torch_device = load_simulator(simulator), select_device(device)
    surrogates = _load_models(simulator.name, models)
    histories = sample(simulator, users, episodes=episodes, seed=(seed, EVALUATION_STREAM))
    log = histories.log
    in_requested_episode = (
        log["episode"].isin(log["episode"] if earlier is None else earlier).to_numpy()
    )
    is_scored = in_requested_episode & (log["step"] >= simulator.first_scored_step).to_numpy()
    if not is_scored.any():
        raise InputError("These users took no step that is scored. Ask for more users or episodes.")
    scored = log.loc[is_scored, ["person", "episode", "step", "action"]]
    scored = scored.rename(columns={"episode": "earlier_episodes"})

    metrics = {}
    for name, surrogate in surrogates.items():
        encoded = EncodedHistories(histories, surrogate.vocabulary)
        probabilities = predict_rows(
            surrogate.network, surrogate.vocabulary, encoded, is_scored, torch_device
        )
        metrics[name] = compute_step_metrics(probabilities, encoded.actions[is_scored])
    user_counts = {
        name: surrogate.metadata.simulated_user_count + surrogate.metadata.logged_user_count
        for name, surrogate in surrogates.items()
    }
    action_codes = scored["action"].cat.codes.to_numpy()
    if "population" not in surrogates:
        count = user_counts["population"] = int(np.clip(users, *POPULATION_USER_RANGE))
        training = sample(simulator, count, episodes=episodes, seed=(seed, TRAINING_STREAM))
        probabilities = predict_by_population(
            training, histories, is_scored, simulator.action_sets_by_state, seed
        )
        metrics["population"] = compute_step_metrics(probabilities, action_codes)
    references = {"lookup": predict_by_lookup(histories)[is_scored]}
    if oracle:
        requested_episodes = replace(histories, log=log[in_requested_episode])
        oracle_probabilities = predict_by_oracle(simulator, requested_episodes, seed)
        references["oracle"] = oracle_probabilities[is_scored[in_requested_episode]]
    for name, probabilities in references.items():
        metrics[name] = compute_step_metrics(probabilities, action_codes, smooth=True)

    parts = [scored.assign(model=name, **columns) for name, columns in metrics.items()]
    steps = pd.concat(parts, ignore_index=True)
    steps["model"] = pd.Categorical(steps["model"], list(metrics))
    notes = [simulator.assumptions] if simulator.assumptions else []
    notes += simulator.format_population_report()
    if simulator.first_scored_step:
        notes.append(f"Scoring starts at step {simulator.first_scored_step + 1} of each episode.")
    return Evaluation(
        simulator=simulator.name,
        users=users,
        steps=steps,
        idle_action=simulator.idle_action,
        training_user_counts=user_counts,
        notes=notes,
        exclusions=simulator.population_report.to_dict(),
        warnings=(*simulator.warnings, *_check_training_sources(surrogates, simulator)),
    )


def _check_training_sources(
    surrogates: Mapping[str, Surrogate], simulator: Simulator
) -> Iterator[ResultWarning]:
    """Yield a warning for each model that was not trained on `simulator`."""
    for name, surrogate in surrogates.items():
        source, assumptions = surrogate.metadata.simulator_name, surrogate.metadata.assumptions
        if (source, assumptions) != (simulator.name, simulator.assumptions):
            message = f"{name} learned from other users: {source or 'a log'}. {assumptions}"
            values = {"model": name, "simulator": source}
            yield ResultWarning("different_training_population", message.strip(), values)


def _load_models(
    simulator: str, models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]
) -> dict[str, Surrogate]:
    """Return the models by name: as given, or else by their architecture, or else by their file."""
    if not models and simulator not in list_shipped_models():
        raise InputError(f"No model is shipped for {simulator}. Train one, and give it as a model.")
    if isinstance(models, Mapping) and models:
        if reserved := {"lookup", "oracle"} & set(models):
            raise InputError(
                f"The name {reserved.pop()!r} is a baseline's. Give your model another."
            )
        return {name: Surrogate.load(model) for name, model in models.items()}
    selection = models or list_shipped_models()[simulator]
    sources: list[Any] = list(selection) if isinstance(selection, list | tuple) else [selection]
    loaded = [Surrogate.load(source) for source in sources]
    names = [surrogate.metadata.config.model for surrogate in loaded]
    if len(set(names)) < len(names):
        names = [
            f"{name} {index + 1}" if isinstance(source, Surrogate) else str(source)
            for index, (name, source) in enumerate(zip(names, sources, strict=True))
        ]
    return dict(zip(names, loaded, strict=True))


def _serialize_scores(scores: pd.DataFrame) -> dict[str, Any]:
    return {
        str(model): rows.droplevel("model").rename(index=str).to_dict("index")
        for model, rows in scores.groupby("model", observed=True)
    }
