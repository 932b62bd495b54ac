import pandas as pd
import pytest

import traitmap as tm
from tests.worlds.helpers import COLUMNS, assert_same_plans
from traitmap.cli.app import main
from traitmap.views.world import build_world_section
from traitmap.worlds import BUILT_IN, world_from_table

HEADER = ",".join(COLUMNS) + "\n"


def build_table(world):
    rows = [
        (s, a, *outcome[:3])
        for s, a, outcomes in world.iterate_transitions()
        for outcome in outcomes
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text, encoding="utf-8"):
        (path := tmp_path / "world.csv").write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.mark.parametrize("name", ["world.csv", "world.xlsx"])
def test_a_table_is_the_same_world(ankle_file, tmp_path, name):
    rows, path = build_table(tm.load_world(ankle_file)), tmp_path / name
    (rows.to_excel if name.endswith("xlsx") else rows.to_csv)(path, index=False)
    assert_same_plans(ankle_file, path, burden=1, recovery=20)
    with pytest.raises(tm.InputError, match="burden=1"):
        tm.solve(path)


def test_a_table_may_mark_its_start_terminal_states_and_intended_outcomes(tmp_path):
    (tmp_path / "world.csv").write_text(
        "My task\n\nState;Action;Next state;Probability;Reward;Intended;Start\n"
        "b;go;end;1;2,5;;\nA;go;a;0,25;;no;1\na;go;B;0,75;;yes;\nend;;;;;;\n"
    )
    plan = tm.solve(tmp_path / "world.csv", discount=0.5)
    assert plan.path.states == ("A", "b", "end")
    assert plan.start_value == pytest.approx(0.375 * 2.5 / 0.875)


@pytest.mark.parametrize(
    ("last_column", "rows", "words"),
    [
        ("reward", "a,go,b,1.2,prize\na,go,a,-0.2,0", "negative"),
        ("reward", "a,go,b,1,(1.5)", "row 2.*with its sign"),
        ("reward", "a,go,b,1,n/a", "row 2.*no finite number"),
        ("rewards", "a,go,b,1,prize", "no column 'reward'. Is it 'rewards'"),
        ("payoff", "a,go,b,1,5", "no column 'reward'. Is it 'payoff'"),
        ("start", "a,go,b,1,-1", "negative weight"),
    ],
)
def test_an_ambiguous_table_is_rejected(tmp_path, last_column, rows, words):
    (file := tmp_path / "t.csv").write_text(
        f"state,action,next_state,probability,{last_column}\n{rows}\n"
    )
    with pytest.raises(tm.InputError, match=words):
        tm.load_world(file)


def test_declared_terminal_states_may_resemble_others(write_csv):
    world = tm.load_world(write_csv(HEADER + "relapse,go,relapsed,1,1\nrelapsed,,,,\n"))
    assert world.to_dict()["terminal"] == ["relapsed"]


def test_a_misspelled_action_is_named(write_csv):
    with pytest.raises(tm.InputError, match=r"row 3: 'exercise\.' is read as another action"):
        tm.load_world(write_csv(HEADER + "a,exercise,b,0.5,1\na,exercise.,a,0.5,0\n"))
    world = tm.load_world(write_csv(HEADER + "a,exercise,b,1,1\nb,exercize,c,1,0\n"))
    assert "'exercize' is read as another action" in world.summary()


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *[("Reward ($)", "$20"), ("utility", "prize"), ("Nutzen", "25 * confidence")],
        *[("Gewinn", "20 EUR"), ("", "20"), ("Kosten", "-burden"), ("reward,Gewinn", ",20")],
    ],
)
def test_rewards_under_another_header_are_rejected(write_csv, column, cell):
    with pytest.raises(tm.InputError, match="column 'reward'"):
        tm.load_world(write_csv(HEADER.replace("reward", column) + f"a,go,b,1,{cell}\n"))


def test_a_column_of_notes_is_not_taken_for_rewards(write_csv):
    rows = "a,go,b,1,follow-up\na,stop,c,1,3 days of rest\n"
    world = tm.load_world(write_csv(HEADER.replace("reward", "notes") + rows))
    assert "has no rewards" in world.summary()


@pytest.mark.parametrize(
    ("separator", "cell", "expected"),
    [
        (";", "0,8 * confidence", 0.4),
        (";", "max(0,7; confidence)", 0.7),
        (";", "max(0, 5*confidence)", 2.5),
        (";", "max(confidence, (0,5 + 1))", 1.5),
        (",", "max(0,5*confidence)", 2.5),
        (";", "max(0,5*confidence)", None),
        (";", "1.000 * confidence", None),
        (",", "1,000 * confidence", None),
        (",", "min(confidence,0,5)", None),
        (",", "max(1, 0,5*confidence)", None),
        (",", "12/10/2024", None),
    ],
)
def test_commas_in_expressions(write_csv, separator, cell, expected):
    path = write_csv((HEADER + "a,go,b,1,").replace(",", separator) + f'"{cell}"\n')
    if expected is None:
        with pytest.raises(tm.InputError, match=r"row 2.*(ambiguous|date)"):
            tm.load_world(path)
    else:
        assert tm.solve(path, confidence=0.5).start_value == pytest.approx(expected)


def test_a_reward_on_a_terminal_row_is_rejected(write_csv):
    with pytest.raises(tm.InputError, match=r"row 3.*without an action"):
        tm.load_world(write_csv(HEADER + "a,go,healthy,1,0\nhealthy,,,,20\n"))


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_transitions_table_of_a_report_is_the_same_world(name):
    world = tm.load_world(name)
    table = build_world_section(world).tables["transitions"]
    details = {"parameters": world.parameters, "traits": world.traits, "horizon": world.horizon}
    loaded = world_from_table(table, agent=world.agent, **details)
    assert tm.solve(loaded).start_value == pytest.approx(tm.solve(world).start_value)


@pytest.mark.parametrize("command", ["worlds", "solve", "simulate", "map", "identify"])
def test_summaries_state_excluded_rows_and_encoding(write_csv, capsys, command):
    rows = "blessé,marcher,guéri à la fin,1,9\n,,,,\nblessé,arrêter,abandonné,1,2\n"
    assert main([command, str(write_csv(HEADER + rows, "cp1252"))]) == 0
    summary = capsys.readouterr().out
    assert "1 blank" in summary
    assert "1252" in summary


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_the_ankle_world_maps_as_excel_saves_it(ankle_file, tmp_path, suffix):
    world, path = tm.load_world(ankle_file), tmp_path / f"ankle.{suffix}"
    table = build_world_section(world).tables["transitions"]
    if suffix == "xlsx":
        table.to_excel(path, index=False)
    else:
        text = table.to_csv(sep=";", index=False, lineterminator="\r\n").replace(".", ",")
        path.write_bytes(
            text.replace("True", "WAHR").replace("False", "FALSCH").encode("utf-8-sig")
        )
    loaded = tm.load_world(path, **world.parameters).with_behaviors(world.behaviors)
    assert tm.behavior_map(loaded).raster(20).equals(tm.behavior_map(world).raster(20))


def test_a_state_keeps_its_identity_when_a_spreadsheet_respells_it(write_csv):
    path = write_csv(HEADER + "1,go,2.0,1,0\n2,go,End,1,10\nend,,,,\n")
    assert tm.solve(path).path.states == ("1", "2", "End")


def test_an_exported_table_keeps_true_probabilities(cli, tmp_path):
    world = tm.load_world("smoking", ability=0.3)
    cli("worlds", "smoking", "--out", tmp_path)
    table_world = tm.load_world(tmp_path / "transitions.csv", ability=0.3, **world.parameters)
    table_world.save(tmp_path / "world.toml")
    for copy in (table_world, tm.load_world(tmp_path / "world.toml")):
        for method in ("compute_probabilities", "compute_true_probabilities", "compute_rewards"):
            assert getattr(copy, method)() == pytest.approx(getattr(world, method)())


def test_a_blank_true_probability_follows_ability(write_csv):
    text = (
        "state,action,next_state,probability,reward,True probability\n"
        "a,try,b,confidence,1,\na,try,a,1 - confidence,0,\nb,try,end,0.9,1,0\nb,try,a,0.1,0,1\n"
    )
    world = tm.load_world(write_csv(text), confidence=0.8, ability=0.3)
    assert world.compute_true_probabilities() == pytest.approx([0.3, 0.7, 0, 1])
    with pytest.raises(tm.InputError, match="'b', action 'try': the true probabilities"):
        tm.load_world(write_csv(text.replace("0,1\n", "0,0.5\n")))
