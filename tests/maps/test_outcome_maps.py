"""Maps of outcomes and of populations, against closed forms."""

import numpy as np
import pytest

import traitmap as tm
from traitmap.worlds import world_from_transitions


@pytest.fixture(scope="module")
def world():
    """A user tries if and only if confidence * prize exceeds the fallback."""
    transitions = [
        ("a", "try", [("won", "confidence", "prize"), ("lost", "1 - confidence")]),
        ("a", "stop", [("stopped", 1, "fallback")]),
    ]
    terminal, parameters = ["won", "lost", "stopped"], {"prize": 1, "fallback": 0.5}
    return world_from_transitions(transitions, start="a", terminal=terminal, parameters=parameters)


def test_an_outcome_map_includes_noise_and_ability(world):
    settings = {"prize": (0, 2), "confidence": (0, 1), "rationality": 3, "ability": 0.4}
    result = tm.map_outcome(world, "won", **settings)
    prize, confidence = np.meshgrid(*result.grid)
    expected = 0.4 / (1 + np.exp(3 * (0.5 - confidence * prize)))
    assert result.probabilities == pytest.approx(expected)
    assert result.by_behavior["won"] == pytest.approx(expected[confidence * prize > 0.5].mean())
    with pytest.raises(tm.InputError, match="Did you mean 'won'"):
        tm.map_outcome(result.map, "wonn")


def test_only_causes_decide_behavior_and_become_axes(world):
    draws = tm.Population.of(confidence=(0, 1), prize=(0, 1), fallback=(0.249, 0.251)).draws
    draws |= {"discount": 0.9 * draws["confidence"], "lapse": np.full(4096, 0.5)}
    result = tm.map_population(world, draws, outcome="won")
    assert result.shares["stopped"] == pytest.approx(0.25 - 0.25 * np.log(0.25), abs=0.01)
    assert set(result.suggested_axes) == {"confidence", "prize"}
    assert result.influence["discount"] == 0 < result.influence["fallback"] < 0.01
    assert max(result.axis_scores.values()) > 0.99
    assert result.outcome_map.probabilities.max() == pytest.approx(0.75, abs=0.02)
    assert tm.map_population(world, draws, fallback=(0, 1)).suggested_axes[0] == "fallback"


@pytest.mark.parametrize("population", [{}, {"prize": (0, 1)}, {"rationality": (1, 2)}])
def test_a_population_with_under_two_varying_traits_gets_default_axes(world, population):
    result = tm.map_population(world, population)
    assert "discount" in result.suggested_axes
    assert sum(result.shares.values()) == pytest.approx(1)
    assert tm.plot(result).axes


def test_the_command_maps_an_outcome_and_a_population(cli, tmp_path):
    outcome = cli("map", "exercise", "--outcome", "completed", "--json")["outcome"]
    assert np.shape(outcome["probabilities"]) == (64, 64)
    assert outcome["by_behavior"]["adheres"] > outcome["by_behavior"]["drops_out"]
    population = [f"--population={name}=0.5:0.99" for name in ("discount", "confidence", "burden")]
    result = cli(
        "map", "exercise", *population, "--outcome", "completed", "--out", tmp_path, "--json"
    )
    assert len(result["population"]["axis_scores"]) == 3
    assert {"outcome.png", "population.png", "map.nc"} <= {p.name for p in tmp_path.iterdir()}
