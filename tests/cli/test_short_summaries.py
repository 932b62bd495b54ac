"""Without --verbose, a summary has the answer and every required fact, but no technical detail."""

import shlex

import pandas as pd
import pytest

import traitmap as tm

POPULATION = "--population discount=0.6:0.99 --population confidence=0.5:0.95"
# The command, the start of its output, texts in the short form, and texts only under --verbose.
CASES = [
    (
        "map chain",
        "Users differ",
        ["patience (discount)", "not a price cut", "(confidence: how likely"],
        ["Class [", "Atomic world", "bits"],
    ),
    ("map chain --resolution 4", "Warning: At resolution 4", ["Users differ"], ["Class ["]),
    ("map gymnasium:FrozenLake-v1", "", ["time limit of 100 steps is not modeled"], ["Assumed"]),
    (
        f"nudge chain --to exercise {POPULATION}",
        'Today "exercise" is the intended behavior of',
        ["the real behavior of", "intended and", "Real endings after"],
        ["draws", "Assumed"],
    ),
    (
        f"forecast exercise --vary burden=2.5,1.5 --set rationality=2 {POPULATION}",
        "With burden=1.5",
        [
            "choose burden=1.5",
            "percentage points",
            "Still active",
            "Expected actions",
            "Assumed: discount 0.6 to",
        ],
        [],
    ),
    (
        "fit ankle.toml log.csv --traits discount --people-table people.csv --covariates age",
        "",
        [
            *("A typical person", "(real ", "Log loss", "baseline, uniform", "discount, age: "),
            *("1 blank", "1252", "Gaps in the steps: 1", "Unfinished episodes: 1"),
        ],
        ["Method: "],
    ),
    (
        "coach chain --to exercise --people 10",
        "In this simulation",
        ["without help", "The best baseline is", "pooled thompson"],
        ["batches of"],
    ),
    ("trial", "Choose what to offer", ["Proximal effects", "Excluded", "Policy:"], []),
]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, ankle_file):
    """A world, and a cp1252 log with a blank row, a gap and an unfinished episode."""
    directory = tmp_path_factory.mktemp("inputs")
    (directory / "ankle.toml").write_bytes(ankle_file.read_bytes())
    log = tm.simulate(ankle_file, people=12, episodes=4, rationality=1).log
    log["person"] = "José " + log["person"].astype(str)
    is_inner_step = (log["step"] == 1) & (log["step"].shift(-1) == 2)
    log = log.drop([log.index[is_inner_step][0], log.index[-1]])
    (directory / "log.csv").write_text(log.to_csv(index=False) + ",,,,,,\n", encoding="cp1252")
    people = pd.DataFrame({"person": log["person"].unique(), "age": range(30, 42)})
    people.to_csv(directory / "people.csv", index=False)
    return directory


@pytest.mark.parametrize(("command", "start", "facts", "details"), CASES, ids=[c[0] for c in CASES])
def test_short_form(cli, input_directory, monkeypatch, command, start, facts, details):
    monkeypatch.chdir(input_directory)
    short_text = cli(*shlex.split(command), verbose=False)
    assert short_text.startswith(start)
    assert [fact for fact in facts if fact not in short_text] == []
    assert [detail for detail in details if detail in short_text] == []
    if details:
        complete_text = cli(*shlex.split(command))
        assert complete_text.splitlines()[0] == short_text.splitlines()[0]
        assert [text for text in facts + details if text not in complete_text] == []
