from collections import Counter

import numpy as np
import pytest

import traitmap as tm
from traitmap.logs import read_behavior_log
from traitmap.logs.baselines import find_choice_sets, get_baseline_losses, score_baselines
from traitmap.logs.hold_out import parse_hold_out, split_log


@pytest.fixture(scope="module")
def log(ankle_file):
    world = tm.load_world(ankle_file)
    study = tm.simulate(world, people=10, episodes=4, rationality=0.3, perseveration=2)
    return read_behavior_log(world, study)


def list_flags_by_person(log, hold_out):
    flags = split_log(log, parse_hold_out(hold_out)).is_held_out
    return [part.tolist() for part in np.split(flags, log.person_offsets[1:-1])]


def test_each_rule_selects_the_documented_decisions(log):
    for flags in list_flags_by_person(log, "3"):
        assert flags == [index % 3 == 2 for index in range(len(flags))]
    for flags in list_flags_by_person(log, "Last: 0.2"):
        assert flags == [index >= 4 * len(flags) // 5 for index in range(len(flags))]
    assert Counter(np.mean(x) for x in list_flags_by_person(log, "people:0.2")) == {0: 8, 1: 2}


@pytest.mark.parametrize("hold_out", [1, 2.5, 0.2, True, "last", "last:1", "first:0.2", "inf"])
def test_an_invalid_rule_is_rejected(hold_out):
    with pytest.raises(tm.InputError, match="`hold_out` must be"):
        parse_hold_out(hold_out)


def test_a_rule_must_leave_a_decision_to_fit(log):
    with pytest.raises(tm.InputError, match="no choice"):
        split_log(log, parse_hold_out("people:0.99"))


def test_baselines_match_direct_counting(log):
    hold_out, (state, action_count) = split_log(log, parse_hold_out(4)), find_choice_sets(log)
    last = np.where(log.step > 0, np.roll(log.action, 1), -1)
    losses = []
    for index in range(len(log)):
        others = ~hold_out.is_held_out & (np.arange(len(log)) != index) & (state == state[index])
        matches, same_last = others & (log.action == log.action[index]), last == last[index]
        by_state = (matches.sum() + 0.5) / (others.sum() + action_count[index] / 2)
        by_last = ((matches & same_last).sum() + 2 * by_state) / ((others & same_last).sum() + 2)
        losses.append(-np.log([1 / action_count[index], by_state, by_last]))
    table, losses = score_baselines(log, state, action_count, hold_out), np.array(losses)
    assert table["log_loss"].to_numpy() == pytest.approx(losses[~hold_out.is_held_out].mean(0))
    held_out_losses = list(get_baseline_losses(table).values())
    assert held_out_losses == pytest.approx(losses[hold_out.is_held_out].mean(0))
