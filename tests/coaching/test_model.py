from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

import traitmap as tm
from traitmap.coaching import Intervention
from traitmap.coaching.constants import (
    BEHAVIOR_LAPSE,
    EFFECT_MULTIPLES,
    INEFFECTIVE_MENU_PROBABILITY,
)
from traitmap.coaching.model.effect_prior import compute_effect_priors, condition_effects
from traitmap.coaching.model.episode import EpisodeModel
from traitmap.coaching.model.episode.factor_graph import FactorGraph
from traitmap.coaching.model.noise import NoiseModel, build_noise_model
from traitmap.coaching.records import Context, replace_contribution
from traitmap.coaching.simulation.behaviors import index_state_actions
from traitmap.worlds import Outcome, world_from_transitions

BOOST = Intervention(name="boost", shifts="discount", mean=0.2, spread=0.05, cost=0.2)


def build_world(unit=1):
    """A user waits with probability expit(rationality * unit * (discount - 0.7))."""
    transitions = [
        ("start", "grab", [Outcome("grabbed", 1, 0.7 * unit)]),
        ("start", "wait", [Outcome("later", 1, 0)]),
        ("later", "collect", [Outcome("waited", 1, unit)]),
    ]
    return world_from_transitions(transitions, start="start", terminal=["grabbed", "waited"])


@pytest.mark.parametrize("rationality, unit", [(np.inf, 1), (20, 1), (0.02, 1000)])
def test_rationality_is_learned_in_any_reward_unit(rationality, unit):
    population = {"discount": (0.4, 0.9)}
    coach = tm.Coach(build_world(unit), "waited", population=population, menu=[BOOST])
    rng = np.random.default_rng(0)
    for person, discount in enumerate(rng.uniform(0.4, 0.9, 150)):
        for _ in range(5):
            shift = rng.normal(0.2, 0.05) * (coach.recommend(person).intervention == "boost")
            probability = expit(rationality * unit * (min(discount + shift, 0.99) - 0.7))
            coach.update(person, "waited" if rng.random() < probability else "grabbed")
    noise = coach.noise
    if np.isinf(rationality):
        assert noise[np.inf] > 0.8
    else:
        assert noise[np.inf] < 0.05
        estimate = np.exp(noise.iloc[1:] @ np.log(noise.index[1:]) / noise.iloc[1:].sum())
        assert rationality / 2 < estimate < rationality * 2


@pytest.mark.parametrize(
    "options", [{"rationality": 5}, {"rationality": np.inf}, {"population": {"rationality": 5}}]
)
def test_a_given_rationality_is_not_learned(options):
    assert tm.Coach(build_world(), "waited", menu=[BOOST], **options).noise.empty


def test_the_noise_posterior_matches_enumeration():
    rng = np.random.default_rng(0)
    noise = build_noise_model(build_world(), tm.Population.of(5, discount=(0.4, 0.9)))
    table = rng.dirichlet(np.ones(3), len(noise.particle_weights)).T
    graph = FactorGraph(
        np.tile(table[None, :, None], (1, 1, len(EFFECT_MULTIPLES), 1)).astype("f4"), noise
    )
    table, expected = (1 - BEHAVIOR_LAPSE) * table + BEHAVIOR_LAPSE / 3, np.exp(noise.log_prior)
    levels = np.arange(len(noise.rationalities)).repeat(noise.particle_counts)
    totals = {}
    for observed in rng.integers(3, size=(6, 4)):
        sent = {}
        for count in range(1, 5):
            observations = {0: tuple((category,) for category in observed[:count])}
            messages = graph.compute_messages(observations, sent)
            totals, sent = replace_contribution(totals, sent, messages), messages
            graph.set_totals(totals)
        joint = table[observed].prod(axis=0) * noise.particle_weights
        expected *= noise.proportions @ np.bincount(levels, joint)
    expected = expected @ noise.proportions / expected.sum()
    np.testing.assert_allclose(graph.compute_level_probabilities({}), expected, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"rationality": 3}, {"rationality": np.inf}])
def test_a_truncated_episode_is_scored_only_if_the_rules_decide_it(ankle_file, settings):
    population = tm.Population.of(32, discount=(0.4, 0.99), confidence=(0.4, 0.99))
    coach = tm.Coach(ankle_file, "steady", population=population, explore=0, **settings)
    start = [("injured", "exercise")]
    episodes = {
        "truncated": start,
        "overtrained": [*start, ("walking", "push_hard"), *start],
        "quit": [*start, ("walking", "give_up")],
        "finished": [*start, ("walking", "exercise"), ("jogging", "exercise")],
    }
    for person, steps in episodes.items():
        coach.recommend(person)
        coach.update(person, steps=steps)
    scores = coach.decisions.set_index("person")["score"]
    assert np.isnan(scores["truncated"])
    assert scores["overtrained"] <= 0 and scores["quit"] <= 0 < scores["finished"]
    assert "steady" in coach.decisions["behavior"][0] and len(coach.log) == 9


def test_no_prefix_of_a_successful_episode_is_a_failure():
    population = tm.Population.of(16, discount=(0.4, 0.99))
    coach = tm.Coach("wall", "around", population=population, rationality=3)
    path = next(path for path in tm.solve("wall", discount=np.linspace(0.1, 0.99, 9)).path
                if coach.world.classify_path(path) == "around")  # fmt: skip
    steps = list(zip(path.states, path.actions, strict=False))
    for length in range(1, len(steps) + 1):
        coach.recommend(length)
        coach.update(length, steps=steps[:length])
    scores = coach.decisions["score"]
    assert scores.iloc[-1] > 0 and not (scores <= 0).any()


def test_steps_bring_a_noisy_users_posterior_closer_to_the_exact_one():
    population = tm.Population.of(64, discount=(0.4, 0.99))
    menu = [Intervention(name="costly", shifts="discount", mean=0.1, cost=5)]
    log = tm.simulate("wall", population, people=40, episodes=2, rationality=0.5).log
    coach = tm.Coach("wall", "around", population=population, menu=menu, explore=0)
    for (person, _), rows in log.groupby(["person", "episode"]):
        coach.recommend(person)
        coach.update(person, steps=zip(rows["state"], rows["action"], strict=True))
    policy = tm.planning.log_policy("wall", rationality=0.5, **population.draws)[:, 0]
    indices, errors = index_state_actions(coach.world), []
    for person, record in coach._list_records().items():
        state_actions = [indices[step] for item in record.decisions for step in item.outcome.steps]
        expected = softmax(policy[:, state_actions].sum(axis=1))
        with_steps = coach.posterior(person).weights
        record.decisions[:] = [
            replace(item, outcome=replace(item.outcome, steps=())) for item in record.decisions
        ]
        errors.append(
            [abs(x - expected).sum() for x in (with_steps, coach.posterior(person).weights)]
        )
    error_with_steps, error_without_steps = np.mean(errors, axis=0)
    assert error_with_steps < error_without_steps


@pytest.mark.parametrize("seed", range(3))
def test_effect_posterior_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(3), (1, len(EFFECT_MULTIPLES), 7)).transpose(0, 3, 1, 2)
    prior = rng.dirichlet(np.ones(7))
    graph = FactorGraph(probabilities.astype(np.float32), NoiseModel.from_known_noise(prior))
    expected, probabilities = (
        graph.compute_effect_probabilities()[0],
        (1 - BEHAVIOR_LAPSE) * probabilities[0] + BEHAVIOR_LAPSE / 3,
    )
    totals = {}
    for observed in rng.integers(3, size=(6, 4)):
        sent = {}
        for count in range(1, 5):
            observations = {0: tuple((category,) for category in observed[:count])}
            messages = graph.compute_messages(observations, sent)
            totals, sent = replace_contribution(totals, sent, messages), messages
            graph.set_totals(totals)
        expected *= probabilities[observed].prod(axis=0) @ prior
    np.testing.assert_allclose(
        graph.compute_effect_probabilities()[0], expected / expected.sum(), atol=1e-4
    )


def test_lapse_rate_enters_the_forecast():
    options = {"population": {"discount": (0.4, 0.8)}, "menu": [BOOST], "rationality": np.inf}
    decision = tm.Coach(build_world(), "waited", lapse=0.6, **options).recommend("ada")
    assert decision.unaided_chance == pytest.approx(0.4 * 0.25 + 0.6 / 2, abs=0.01)


def test_a_decision_depends_only_on_the_record_and_the_shared_posterior():
    coach = tm.Coach(build_world(), "waited", population={"discount": (0.4, 0.9)}, menu=[BOOST])
    for person, behavior in [("ada", "grabbed"), ("bo", "waited"), ("ada", "waited")]:
        coach.recommend(person)
        coach.update(person, behavior)
    model = EpisodeModel(
        coach.world, coach.to, coach.menu, coach.prior, episode_count=None, exploration_rate=0.1
    )
    records, totals = coach._list_records(), {}
    for record in records.values():
        totals = replace_contribution(totals, {}, record.contribution)
    decision = model.make_decision(Context(allowed=(0, 1)), records["ada"], totals, 0.5)
    assert decision == coach.recommend("ada")


def test_coupled_effects_match_enumeration():
    priors, weight = compute_effect_priors(), INEFFECTIVE_MENU_PROBABILITY
    likelihoods = np.random.default_rng(0).gamma(0.3, size=(2, len(EFFECT_MULTIPLES)))
    joint = (1 - weight) * np.outer(priors[0], priors[0]) + weight * np.outer(priors[1], priors[1])
    joint *= np.outer(*likelihoods)
    expected = np.array([joint.sum(axis=1), joint.sum(axis=0)]) / joint.sum()
    np.testing.assert_allclose(condition_effects(np.log(likelihoods), priors)[0], expected)
