"""Train a user model on a simulator, a behavior log, or both."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from traitmap import parallel
from traitmap.checkpoints import Checkpoint, compute_fingerprint, track_input_files
from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.hold_out import parse_hold_out, split_log
from traitmap.simulators import Histories, Simulator, load_simulator, read_histories, sample
from traitmap.simulators.histories import concatenate_histories
from traitmap.simulators.logs import convert_feature_log
from traitmap.simulators.menus.topic_labels import TopicLabeledMenu
from traitmap.simulators.menus.two_level import TwoLevelMenu
from traitmap.storage import FilePath, track_inputs, validate_settings
from traitmap.surrogates.constants import (
    MAX_RECURRENT_ACTION_COUNT,
    MIN_CLOSING_VISIT_COUNT,
    TRAINING_STREAM,
)
from traitmap.surrogates.devices import select_device
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.metadata import Metadata, TrainingConfig
from traitmap.surrogates.networks.inference import predict_rows
from traitmap.surrogates.networks.registry import ARCHITECTURES
from traitmap.surrogates.surrogate import Surrogate
from traitmap.surrogates.training.dataset import Dataset
from traitmap.surrogates.training.logged_data import (
    encode_fitted_rows,
    hold_out_people,
    infer_available_actions,
    score_held_out_choices,
)
from traitmap.surrogates.training.trainer import Trainer
from traitmap.tables import Source, format_exclusions, read_table, serialize_exclusions
from traitmap.worlds import World

_PROBE_USER_COUNT = 20


@track_inputs
def train(
    simulator: Simulator | World | FilePath | None = None,
    *,
    log: Source | None = None,
    features: Sequence[str] = (),
    lagged: Sequence[str] = (),
    hold_out: int | str | None = None,
    model: str | None = None,
    users: int = 20_000,
    episodes: int | None = None,
    updates: int | None = None,
    batch_size: int = 32,
    width: int | None = None,
    layers: int | None = None,
    window: int | None = None,
    seed: int = 0,
    device: str | None = None,
    checkpoint: FilePath | None = None,
) -> Surrogate:
    """Train a network to predict each action from its state and the user's earlier steps.

    A tenth of the users, and at most 500, serve for validation. The weights kept are those with the
    lowest log loss on them: on the logged people if there is a log. Beside a simulator, logged
    people fill up to half of each batch. On a CPU, a resumed run ends with the same weights.

    Args:
        simulator: A `Simulator`, or anything that `load_simulator` takes.
        log: A behavior log, with a column for each feature of the simulator's states.
        features: For a log alone, the state's columns: by default `state`, or else all others.
        lagged: For a log alone, columns that are known only after the action, and so inform the
            next prediction. Those named like outcomes, such as reward, are lagged by default,
            unless they hold text with over 64 labels.
        hold_out: The logged choices to score and not train on: last:0.2 for each person's last
            fifth, people:0.2 for a fifth of the people, or 5 for every fifth choice.
        model: default, recurrent, anp, acnp, np, cnp, population, transformer, maml, reptile, or
            assistant for two-level-menu. A log alone gets recurrent, and a simulator default.
        users: The number of users to simulate.
        episodes: The episodes of each simulated user. The default is the simulator's.
        updates: The number of gradient steps. The default is 2,000, or fewer for a small log.
        batch_size: The number of users in each update.
        width: The network's width, a multiple of 16. By default it is 64, or 32 for recurrent and
            128 for the paper's models.
        layers: The network's depth. By default it is 3, or 1 for recurrent and 6 for the paper's.
        window: The maximum number of steps that a transformer attends to. The default is the
            longest history, up to 256.
        seed: Seeds the simulation, the initial weights and the batches.
        device: A PyTorch device. The default is a CUDA GPU if there is one.
        checkpoint: A directory for intermediate state. The same call resumes from it after an
            interruption, unless the simulator's code, the data or an option changed.

    Returns:
        The trained model.

    Raises:
        InputError: An option, the simulator or the log is invalid.
        ConvergenceError: The held-out log loss is not finite.
    """
    if model is not None and model not in ARCHITECTURES:
        raise InputError(format_unknown_name("model", model, ARCHITECTURES))
    if simulator is None and log is None:
        raise InputError("There is nothing to train on. Give a simulator, a log, or both.")
    if log is None and hold_out is not None:
        raise InputError("`hold_out` selects logged choices. Give `log` too.")
    rule = parse_hold_out(hold_out)
    options = {"model": model, "width": width, "layers": layers, "batch_size": batch_size}
    options |= {"window": window, "updates": updates, "seed": seed}
    overrides = {name: value for name, value in options.items() if value is not None}
    # Validate before the simulation, which may take long.
    config = validate_settings({"model": "default"} | overrides, TrainingConfig, "Training")
    torch_device = select_device(device)
    directory = None if checkpoint is None else Path(checkpoint)

    simulator = None if simulator is None else load_simulator(simulator)
    if model == "assistant":
        if not isinstance(simulator, TwoLevelMenu) or log is not None:
            raise InputError("The assistant model learns from two-level-menu alone, without a log.")
        simulator = TopicLabeledMenu()
    if simulator is None:
        users, histories = 0, read_histories(log, features=features, lagged=lagged)
    elif features or lagged:
        raise InputError(
            "The simulator defines the features. Give `features` or `lagged` with a log alone."
        )
    else:
        histories = _collect_histories(simulator, log, users, episodes, seed, directory)
    vocabulary, source = _build_vocabulary(histories, simulator), histories.source
    split = None if source is None else split_log(source, rule, seed)
    notes = _describe_inputs(histories, vocabulary, simulator)
    exclusions = serialize_exclusions(histories.left_out, histories.encoding)
    dataset = Dataset(
        encode_fitted_rows(histories, vocabulary, split),
        simulated_count=users,
        shuffle_episodes=simulator is not None and simulator.has_exchangeable_episodes,
        seed=seed,
    )
    logged = source and EncodedHistories(convert_feature_log(source), vocabulary)
    del histories  # The DataFrame is larger than its encoding.

    if not (model or simulator) and len(vocabulary.actions) <= MAX_RECURRENT_ACTION_COUNT:
        config = config.model_copy(update={"model": "recurrent"})
    data_defaults = {
        "window": min(int(dataset.histories.lengths.max()), config.window),
        "updates": dataset.limit_update_count(config),
    }
    config = config.model_copy(update=data_defaults | overrides)
    network, validations = Trainer(config, vocabulary, dataset, torch_device).run(directory)
    held_out = None
    if source and split and logged:
        split = split if rule else hold_out_people(source, dataset.validation_users - users)
        probabilities = predict_rows(network, vocabulary, logged, split.is_held_out, torch_device)
        held_out = score_held_out_choices(source, vocabulary, split, probabilities)
    metadata = Metadata(
        config=config,
        vocabulary=vocabulary,
        simulator_name=None if simulator is None else simulator.name,
        assumptions="" if simulator is None else simulator.assumptions,
        simulated_user_count=users,
        logged_user_count=len(dataset.histories) - users,
        exclusion_summary="\n".join(notes),
        **exclusions,
        population_table=simulator.population_report.to_dict() if simulator else None,
        held_out=held_out,
        device=torch_device.type,
        validations=validations,
    )
    return Surrogate(network, metadata, simulator.warnings if simulator else ())


def _build_vocabulary(histories: Histories, simulator: Simulator | None) -> Vocabulary:
    if simulator is not None:
        return Vocabulary.from_histories(histories, simulator.action_sets_by_state)
    vocabulary = Vocabulary.from_histories(histories, infer_available_actions(histories.log))
    return vocabulary.model_copy(update={"is_availability_inferred": True})


def _describe_inputs(
    histories: Histories, vocabulary: Vocabulary, simulator: Simulator | None
) -> list[str]:
    """Return the summary's lines on the rows, columns and actions that were not used as given."""
    notes = format_exclusions(histories.left_out, histories.encoding)
    if lagged := ", ".join(vocabulary.lagged_columns):
        notes.append(f"Lagged columns: {lagged}. Each informs only the person's later choices.")
    if histories.source and (ignored := ", ".join(histories.source.ignored_columns)):
        notes.append(f"Ignored columns: {ignored}. To use one, list the features.")
    if state_count := len(vocabulary.available_actions) - len(vocabulary.declared_actions):
        notes.append(
            f"States with a closed action, which nobody took in {MIN_CLOSING_VISIT_COUNT} or more "
            f"decisions and which has probability 0: {state_count:,}."
        )
    return notes + (simulator.format_population_report() if simulator else [])


def _collect_histories(
    simulator: Simulator,
    log: Source | None,
    users: int,
    episodes: int | None,
    seed: int,
    directory: Path | None,
) -> Histories:
    """Return the simulated users, followed by the people of `log` if it is given."""
    # Hash the simulator before it runs, since running may fill its caches.
    simulator_hash = directory and compute_fingerprint(simulator)
    # A few users expose mistakes early, and most changes to inputs that no hash can cover.
    with parallel.workers(1), track_input_files() if directory else nullcontext() as input_files:
        probe = sample(simulator, _PROBE_USER_COUNT, episodes=episodes)
    if log is not None:
        read_table(log, list(probe.log), file_column="person")
    job = simulator_hash, probe.to_columns(), users, episodes, seed
    store = Checkpoint(directory, *job, input_files=input_files) if directory else None
    simulated = sample(
        simulator, users, episodes=episodes, seed=(seed, TRAINING_STREAM), store=store
    )
    if log is None:
        return simulated
    vocabulary = Vocabulary.from_histories(simulated)
    logged = read_histories(
        log,
        features=vocabulary.labels,
        actions=vocabulary.actions,
        available_actions=simulator.action_sets_by_state,
    )
    return replace(
        concatenate_histories([simulated, logged]),
        left_out=logged.left_out,
        encoding=logged.encoding,
        source=logged.source,
    )
