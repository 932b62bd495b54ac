import contextlib
import random
import re
import tomllib
from pathlib import Path

import pytest

import traitmap as tm
from traitmap.worlds import world_from_toml
from traitmap.worlds.sources.program.locations import Locations

EXAMPLE = (Path(__file__).parents[3] / "examples" / "exercise-program.toml").read_text()
MOOD = '[variables]\nmood = { values = ["low", "high"] }'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max = 3, clip = true",
            "max = 3",
            r"38, rule 2 \(skip\), outcome 1, in state week=1,.* -1,",
        ),
        ("max = 13", "max = 12", r"19, each_step.update.week, with rule 1 .*week=12,.*becomes 13"),
        ('"habit + 1"', '"habit + 0.5"', r"30, rule 1 .* 0.5, which is no integer"),
        ('action = "quit"', 'action = "skip"', r"42, rule 3 \(skip\), in state week=2,.*line 35"),
        ('"1 - worsen"', '"0.9 - worsen"', r"35, rule 2 \(skip\), in state week=1,.*sum to 0.9"),
        ('"1 - worsen"', '"1 - worsen", true_probability = 1', r"35, .*true probabilities"),
        ("* min(2, 12 - week)", "/ (week - 5)", r"42, rule 3 .*week=5,.* not finite"),
        ('"week > 1"', '"week > burden"', r"44, rule 3 \(quit\), when: .*parameter burden"),
        ('"pain - 1"', '"confidence"', r"30, .*update of pain: .*\[options\]"),
        ('"week > 1"', '"weak > 1"', r"44, .*Did you mean 'week'"),
        ('"week > 1"', '"week = 1"', r"44, .*not arithmetic"),
        ('"week > 1"', "\"__import__('os')\"", r"44, .*Unknown function"),
        ("habit = 0,", "habbit = 0,", r"32, .*Did you mean 'habit'"),
        ('to = "dropped_out"', 'to = "dropped"', r"45, .*Did you mean 'dropped_out'"),
        ("count(exercise) >=", "count(exercize) >=", r"49, .*Did you mean 'count\(exercise\)'"),
        ('["dropped_out"]', '["droped_out"]', r"48, .*Did you mean 'dropped_out'"),
        ('{ probability = "worsen"', '{ probabilty = "worsen"', r"39, .*mean 'probability'"),
        ("start = 1", "start = 7", r"7, variables.pain: start must be from 0 to 2"),
        ("flare = 0.2", "pain = 0.2\nflare = 0.2", r"15, parameters.pain: .*\[variables\] too"),
        ("flare = 0.2", "flare = inf", r"15, parameters: flare must be a finite number"),
        ("[each_step]", "[traits]\ndiscount = 2\n[each_step]", r"19, traits: discount must"),
    ],
)
def test_an_error_gives_its_line_rule_and_state(old, new, message):
    assert old in EXAMPLE
    with pytest.raises(tm.InputError) as error:
        world_from_toml(EXAMPLE.replace(old, new, 1))
    (actual,) = error.value.args
    assert re.match(f"world, line {message}", actual), actual


def test_a_state_without_actions_is_reported_with_the_outcome_that_reaches_it():
    text = EXAMPLE.replace('when = "week > 1"\n', "").replace(
        "action =", 'when = "week < 3"\naction ='
    )
    with pytest.raises(tm.InputError, match=r"line 31, rule 1 .*week=3,.* has no action"):
        world_from_toml(text)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("mood == 'hihg'", "Did you mean 'high'"),
        ("mood == high", "in quotes"),
        ("mood < 'high'", "not a number"),
        ("mood == 1", "Expected one of the names"),
        ("week == 'low'", "not a number"),
    ],
)
def test_labels_and_numbers_do_not_mix(condition, message):
    text = EXAMPLE.replace("[variables]", MOOD).replace('"week > 1"', f'"{condition}"')
    with pytest.raises(tm.InputError, match=f"line 45, .*{message}"):
        world_from_toml(text)


def test_the_search_stops_at_the_state_limit(monkeypatch):
    monkeypatch.setattr("traitmap.worlds.sources.program.exploration.MAX_PROGRAM_STATES", 1000)
    with pytest.raises(tm.InputError, match="limit of 1,000 reachable states"):
        tm.load_world("exercise", weeks=10**8)


def test_text_reads_no_file():
    with pytest.raises(tm.InputError, match="names a file"):
        world_from_toml('table = "world.csv"')


def test_lines_survive_strings_comments_and_nested_tables():
    text = '''a = """
[[t]] # \\""" ''""""
"b.c" . d = [ # ]
  1.5, '[',
  [1979-05-27 07:32:00.5, {}], { e = { 'f' = 1 } },
]
[[t]]
[[t]]
[[t.u]]
[t.u.v]
w = 1'''
    tomllib.loads(text)
    paths = [("b.c", "d", 1), ("b.c", "d", 3, "e", "f"), ("t", 1, "x"), ("t", 1, "u", 0, "v", "w")]
    assert [Locations(text).get_line(path) for path in paths] == [4, 5, 8, 11]


def test_any_edit_gives_a_world_or_an_input_error():
    rng = random.Random(0)
    tokens = re.findall(r"\w+|\s+|.", EXAMPLE.replace("[variables]", MOOD))
    pieces = [
        *tokens,
        "'low'",
        "1e999",
        "nan",
        "0/0",
        " if ",
        " not ",
        "**",
        "%",
        "true",
        "9" * 400,
    ]
    built_count = 0
    for _ in range(300):
        edited = tokens.copy()
        edited[rng.randrange(len(tokens))] = "".join(rng.choices(pieces, k=rng.randrange(3)))
        with contextlib.suppress(tm.InputError):
            built_count += bool(world_from_toml("".join(edited)).summary())
    assert 25 < built_count < 275
