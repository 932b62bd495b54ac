"""Apply a user model to a behavior log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from traitmap.progress import track_progress
from traitmap.results import Overview, Result, ResultWarning
from traitmap.simulators import Histories, read_histories
from traitmap.storage import FilePath, track_inputs
from traitmap.surrogates.constants import POSTERIOR_DRAW_COUNT
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.metrics import GLOSSARY, METRICS, compute_step_metrics
from traitmap.surrogates.networks.inference import predict_rows
from traitmap.surrogates.networks.transformer import CausalTransformer
from traitmap.surrogates.posterior import Posterior, draw_posterior, format_estimates
from traitmap.surrogates.surrogate import Surrogate
from traitmap.tables import Source, format_exclusions, serialize_exclusions

_MAX_SUMMARY_PEOPLE = 10


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """A model's action probabilities on each row of a log, and each person's posterior.

    Attributes:
        steps: The log in time order. Its action is missing where one is still to come.
        chances: The probability of each action on each row, given that person's earlier rows.
        posteriors: Each person's parameters after their last action, if the model infers any.
        notes: Sentences on the rows that were excluded.
        exclusions: The log's `excluded_rows` by reason, and its `encoding` unless it is Unicode.
        warnings: Where the log differs from the training data: columns, actions or lengths.
    """

    steps: pd.DataFrame
    chances: pd.DataFrame
    posteriors: Mapping[str, Posterior]
    notes: list[str]
    exclusions: Mapping[str, Any]
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def next(self) -> pd.DataFrame:
        """The probability of each action, for everyone whose last row has a state and no action."""
        is_query = self.steps["action"].isna()
        return self.chances[is_query].set_axis(self.steps.loc[is_query, "person"].tolist())

    @property
    def scores(self) -> dict[str, float]:
        """How well the logged actions were predicted, if there are any."""
        actions = self.chances.columns.get_indexer(self.steps["action"])
        if not (is_observed := actions >= 0).any():
            return {}
        metrics = compute_step_metrics(self.chances.to_numpy()[is_observed], actions[is_observed])
        return {name: float(metrics[name].mean()) for name in METRICS}

    def _build_overview(self) -> Overview:
        sentences = []
        if scores := self.scores:
            sentences.append(
                f"The model's first guess is right for {scores['top1']:.0%} of the "
                f"{self.steps['action'].count():,} logged actions."
            )
        if person_count := len(self.next):
            sentences.append(f"People whose next action it predicts: {person_count:,}.")
        return Overview(" ".join(sentences), glossary=GLOSSARY)

    def _format_summary(self) -> str:
        people, next_probabilities = self.steps["person"].unique().tolist(), self.next
        lines = [f"People: {len(people):,}. Logged actions: {self.steps['action'].count():,}."]
        if scores := self.scores:
            lines.append(
                f"The log loss on those is {scores['log_loss']:.3f}, where uniform guessing "
                f"gives {np.log(self.chances.shape[1]):.3f}. It gave them a mean probability of "
                f"{scores['true_action_probability']:.3f}."
            )
        for person in people[:_MAX_SUMMARY_PEOPLE]:
            details = []
            if person in next_probabilities.index:
                top_actions = next_probabilities.loc[person].nlargest(3).items()
                details.append("next: " + ", ".join(f"{a} {p:.0%}" for a, p in top_actions))
            if person in self.posteriors:
                details += format_estimates(self.posteriors[person])
            if details:
                lines += [f"Person {person}", *(f"  {line}" for line in details)]
        if len(people) > _MAX_SUMMARY_PEOPLE:
            lines.append(
                f"The other {len(people) - _MAX_SUMMARY_PEOPLE:,} are in the JSON and the report."
            )
        if next_probabilities.empty:
            lines.append(
                "To ask what someone does next, end their rows with a state and no action."
            )
        return "\n".join([*lines, *self.notes])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "next": self.next.to_dict("index"),
            "people": {
                person: posterior.to_dict() for person, posterior in self.posteriors.items()
            },
            "scores": self.scores,
            "notes": self.notes,
            **self.exclusions,
        }


@track_inputs
def predict(model: Surrogate | FilePath, log: Source, *, seed: int = 0) -> Prediction:
    """Predict every row of a log from that person's earlier rows, and infer their parameters.

    The log has the columns person, episode, step and action, and one for each feature of the
    model's states. A person's last row may leave the action blank, to ask what comes next.

    Args:
        model: A trained model, its file, or the name of a shipped one.
        log: A table, or a directory or glob with one file per person.
        seed: Seeds the posterior draws.

    Returns:
        The action probabilities of each row, and each person's posterior. Rows in a terminal
        state are excluded.

    Raises:
        InputError: The model cannot be loaded, or the log does not match its states and actions.
    """
    surrogate = Surrogate.load(model)
    vocabulary = surrogate.vocabulary
    histories = read_histories(
        log,
        features=vocabulary.labels,
        lagged=vocabulary.lagged_columns,
        actions=vocabulary.actions,
        available_actions=vocabulary.declared_actions,
        open_ended=True,
    )
    encoded, people = EncodedHistories(histories, vocabulary), histories.parameters.index
    probabilities = predict_rows(
        surrogate.network,
        vocabulary,
        encoded,
        np.ones(len(histories.log), bool),
        torch.device("cpu"),
    )
    posteriors = _infer_posteriors(surrogate, encoded, seed)
    warnings = _check_history_lengths(encoded, surrogate.network.window) if posteriors else ()
    return Prediction(
        steps=histories.log.assign(person=people[histories.log["person"]]),
        chances=pd.DataFrame(probabilities.astype(float), columns=vocabulary.actions),
        posteriors={people[user]: posteriors[user] for user in sorted(posteriors)},
        notes=format_exclusions(histories.left_out, histories.encoding),
        exclusions=serialize_exclusions(histories.left_out, histories.encoding),
        warnings=(*_check_log_against_model(histories, encoded, vocabulary), *warnings),
    )


def _check_log_against_model(
    histories: Histories, encoded: EncodedHistories, vocabulary: Vocabulary
) -> Iterator[ResultWarning]:
    source = histories.source
    if missing := [
        name for name in vocabulary.lagged_columns if source and name not in source.table
    ]:
        message = (
            f"The model learned from {', '.join(missing)}, which this log lacks. Predictions treat "
            "those cells as blank, and may be poor. Add the columns."
        )
        yield ResultWarning("missing_lagged_columns", message, {"columns": missing})
    rows = np.flatnonzero(encoded.actions >= 0)
    is_available = vocabulary.get_action_mask(encoded.states)[rows, encoded.actions[rows]]
    if row_count := int((~is_available).sum()):
        message = (
            f"Rows whose action nobody in the training log took in that state: {row_count:,}. "
            "The model gives it probability 0. Retrain it with these rows."
        )
        yield ResultWarning("closed_action_taken", message, {"row_count": row_count})


def _check_history_lengths(encoded: EncodedHistories, window: int) -> tuple[ResultWarning, ...]:
    if not (person_count := int((encoded.lengths > window).sum())):
        return ()
    message = (
        f"The model learned from histories of up to {window} steps, and {person_count:,} here are "
        "longer. Their intervals rest mostly on the latest steps, and may be miscalibrated."
    )
    values = {"window": window, "person_count": person_count}
    return (ResultWarning("history_exceeds_window", message, values),)


@torch.no_grad()
def _infer_posteriors(
    surrogate: Surrogate, encoded: EncodedHistories, seed: int
) -> dict[int, Posterior]:
    network, vocabulary = surrogate.network, surrogate.vocabulary
    if not isinstance(network, CausalTransformer) or network.parameter_head is None:
        return {}
    action_counts = encoded.lengths - (encoded.actions[encoded.user_offsets[1:] - 1] < 0)
    posteriors = {}
    with track_progress("Inferring parameters", len(encoded)) as advance:
        for users, _, batch in encoded.iter_batches(np.flatnonzero(action_counts)):
            for user, embeddings in zip(
                users.tolist(), network.embed_histories(batch), strict=True
            ):
                last = embeddings[action_counts[user] - 1]
                posteriors[user] = draw_posterior(
                    network.parameter_head, vocabulary, last, POSTERIOR_DRAW_COUNT, seed
                )
                advance()
    return posteriors
