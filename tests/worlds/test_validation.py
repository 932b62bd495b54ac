import numpy as np
import pytest

import traitmap as tm
from traitmap.worlds import world_from_transitions


def test_all_errors_are_reported_together():
    transitions = [
        ("home", "walk", [("park", 0.5), ("home", 0.4)]),
        ("home", "walk", [("park", 1)]),
        ("home", "run", [("prak", 1)]),
        ("home", "bike", [("park", "confidense"), ("home", "1 - confidence")]),
        ("home", "fly", [("park", 1, np.inf)]),
        ("home", "hack", [("park", 1, "__import__('os')")]),
        ("home", "hop", [("park", 1.5), ("home", -0.5)]),
    ]
    with pytest.raises(tm.InputError) as caught:
        world_from_transitions(
            transitions,
            start="hom",
            terminal=["park"],
            states=["shed"],
            behaviors={"b": {"takes": "wlak"}},
        )
    messages = caught.value.args
    for words in [
        ("'walk'", "0.9"),
        ("'walk'", "twice"),
        ("'run'", "Did you mean 'park'"),
        ("'bike'", "Did you mean 'confidence'"),
        ("'fly'", "finite"),
        ("'hack'", "not arithmetic"),
        ("'hop'", "negative"),
        ("start", "Did you mean 'home'"),
        ("'shed'", "no action"),
        ("'b'", "Did you mean 'walk'"),
    ]:
        assert any(all(word in message for word in words) for message in messages), words


def test_an_expression_need_only_be_valid_for_the_solved_users():
    transitions = [("a", "go", [("end", 1, "log(discount - 0.98)")])]
    world = tm.worlds.world_from_transitions(
        transitions, start="a", terminal="end", traits={"discount": 0.99}
    )
    assert tm.solve(world).start_value == pytest.approx(np.log(0.01))
