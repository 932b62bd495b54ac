import numpy as np
import pytest

from traitmap import InputError
from traitmap.simulators import MenuSearch, Search, TwoLevelMenu, sample
from traitmap.simulators.menus import foraging
from traitmap.simulators.menus.single_level import MENUS

TYPICAL = {
    "recall": 0.7,
    "fixation": 0.3,
    "selection_delay": 0.3,
    "travel_cost": 0.04,
    "rationality": 9,
}


def run_episodes(count=1000, **changes):
    rng, menu = np.random.default_rng(0), MenuSearch(durations=True)
    return [list(menu.run_episode(TYPICAL | changes, rng)) for _ in range(count)]


def run_searches(assistant, count=400):
    streams = map(np.random.default_rng, range(count))
    return [Search(TwoLevelMenu().draw_user(rng), rng).run(assistant) for rng in streams]


def test_relevance_levels_match_their_beta_distributions():
    assert foraging.RELATED[2:] == pytest.approx([0.6357, 0.3185, 0.0459], abs=1e-3)
    assert foraging.UNRELATED[2:] == pytest.approx([0, 0.0987, 0.9013], abs=1e-3)
    assert foraging.ABSENT[2:] == pytest.approx([0, 0.0282, 0.9718], abs=1e-3)


def test_beliefs_match_the_frequencies_among_generated_menus():
    rng, menus = np.random.default_rng(0), np.zeros((20_000, 8, 2), np.int64)
    kinds = rng.choice(len(MENUS.prior), len(menus), p=MENUS.prior)
    for menu, kind in zip(menus, kinds, strict=True):
        foraging.fill_menu(menu, MENUS.levels[kind], rng)
    observed = np.zeros((8, 2), np.int64)
    observed[1], observed[5, 1], observed[6, 1] = (foraging.LOW, foraging.DIFFERS), 1, 2
    is_consistent = ((menus == observed) | (observed == 0)).all(axis=(1, 2))
    actual = np.bincount(MENUS.target[kinds[is_consistent]], minlength=9) / is_consistent.sum()
    assert foraging.compute_target_belief(MENUS, observed) == pytest.approx(actual, abs=0.025)


def test_searchers_are_quick_and_quit_only_without_a_target():
    log = sample(MenuSearch(), 300).log
    last = log.groupby(["person", "episode"]).last()
    assert len(log) / len(last) < 2.2
    assert (last.action == "quit").mean() == pytest.approx(0.1, abs=0.015)


def test_parameters_explain_how_searchers_differ():
    def get_mean_length(**changes):
        return np.mean([len(episode) for episode in run_episodes(**changes)])

    def get_top_start_rate(**changes):
        return np.mean(
            [episode[0][1] in ("item 1", "item 2") for episode in run_episodes(**changes)]
        )

    assert get_mean_length(recall=0.1) > get_mean_length(recall=0.95) + 0.3
    assert get_top_start_rate(travel_cost=0.3) > get_top_start_rate(travel_cost=0.005) + 0.4
    assert get_top_start_rate(rationality=15) > get_top_start_rate(rationality=1) + 0.3


def test_a_duration_is_a_saccade_and_a_fixation():
    for (_, first), (state, _), *_ in (e for e in run_episodes(20, fixation=0.25) if len(e) > 1):
        saccade = np.floor(37 + 2.7 * 0.75 * int(first[-1]))
        assert state[-1] == pytest.approx((saccade + 250) / 1000)


def test_misspecification_makes_whole_users_noisy():
    rng, menu = np.random.default_rng(0), MenuSearch(misspecified=0.25)
    noise = sample(menu, 1000, episodes=1).parameters["noise"]
    assert set(noise) == {0, 0.4}
    assert (noise > 0).mean() == pytest.approx(0.25, abs=0.04)
    start = sample(menu, 1, episodes=1).log[:1]
    clean, noisy = (menu.oracle(TYPICAL | {"noise": lapse}, start, rng) for lapse in (0, 0.4))
    assert noisy == pytest.approx(0.6 * clean + 0.4 / 9)


def test_assistants_get_the_same_searches_and_intervene_after_a_wrong_submenu():
    unassisted, assisted = run_searches(None), run_searches(lambda search: search.target)
    assert np.mean([search.found for search in unassisted]) > 0.99
    for one, other in zip(unassisted, assisted, strict=True):
        assert (one.topics == other.topics).all()
        assert one.opened.any() == other.opened.any()
        assert one.opened.any() or one.seconds == other.seconds
    assert np.mean([search.opened.sum() > 1 for search in assisted]) < 0.01
    assert sum(s.seconds for s in assisted) < 0.75 * sum(s.seconds for s in unassisted)


def test_the_target_posterior_is_calibrated():
    records = []

    def record_posterior(search):
        records.append((search.compute_target_posterior(), np.arange(8) == search.target))

    run_searches(record_posterior, 1000)
    probabilities, truth = (np.ravel(part) for part in zip(*records, strict=True))
    for low, high in [(0, 0.1), (0.1, 0.4), (0.4, 1)]:
        in_bin = (low <= probabilities) & (probabilities <= high)
        assert truth[in_bin].mean() == pytest.approx(probabilities[in_bin].mean(), abs=0.04)


def test_a_suggestion_outside_the_menu_is_rejected():
    with pytest.raises(InputError, match="from 0 to 7"):
        run_searches(lambda search: 8, 20)
