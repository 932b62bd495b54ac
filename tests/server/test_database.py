import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.coaching import ConflictError, DatabaseError, Intervention, NotFoundError

SAVED_DIRECTORY = Path(__file__).parent.parent / "saved"
BOOST = Intervention(name="boost", shifts="discount", mean=0.3, spread=0.1, cost=0.1)


def create_coach(database=None, world="chain", to="exercise", **options):
    defaults = {"population": {"discount": [0.3, 0.5, 0.9]}, "menu": [BOOST], "explore": 0.5}
    return tm.Coach(world, to, database=database, **defaults | {"rationality": np.inf} | options)


def record_episode(coach, person, behavior="exercise"):
    decision = coach.recommend(person)
    coach.record_outcome(decision.decision_id, behavior=behavior)
    return decision


def test_two_coaches_on_one_database_equal_one_in_memory(database):
    rng, expected = np.random.default_rng(0), create_coach()
    coaches, pending = [create_coach(database), create_coach(database)], []
    for index in range(150):
        coach, person, draw = coaches[rng.integers(2)], f"p{rng.integers(8)}", rng.random()
        if draw < 0.5 or not pending:
            pair = [item.recommend(person, request_id=index) for item in (expected, coach)]
            assert pair[0] == pair[1]
            pending.append((person, pair))
        elif draw < 0.97:
            _, pair = pending.pop(rng.integers(len(pending)))
            outcome = {"behavior": rng.choice(["exercise", "disengage"]), "delivered": draw < 0.9}
            for item, decision in zip((expected, coach), pair, strict=True):
                item.record_outcome(decision.decision_id, **outcome)
        else:
            assert coach.erase_person(person) == expected.erase_person(person)
            pending = [entry for entry in pending if entry[0] != person]
    restarted = create_coach(database)
    pd.testing.assert_frame_equal(restarted.effects, expected.effects)
    tables = [
        x.decisions.drop(columns=["decision_id", "decision_time"]) for x in (restarted, expected)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_requests_and_outcomes_are_idempotent_across_restarts(database):
    decision = create_coach(database).recommend("ada", request_id="a")
    coach = create_coach(database)
    assert coach.recommend("ada", request_id="a").decision_id == decision.decision_id
    assert coach.recommend("bo", request_id="a").decision_id != decision.decision_id
    for _ in range(2):
        create_coach(database).record_outcome(decision.decision_id, steps=[(0, "quit")])
    with pytest.raises(ConflictError):
        coach.record_outcome(decision.decision_id, behavior="exercise")
    with pytest.raises(NotFoundError):
        coach.record_outcome("unknown\0")
    assert len(coach.log) == 1


def test_threads_and_connections_respect_one_budget(database):
    budget = {"count": 3, "period": "1 week"}
    coaches = [create_coach(database, budget=budget, explore=1) for _ in range(2)]

    def request_decision(index):
        decision = coaches[index % 2].recommend("ada", request_id=index // 2)
        coaches[index % 2].record_outcome(decision.decision_id, behavior="exercise")
        return decision.decision_id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(request_decision, range(60)))) == 30
    assert (coaches[0].decisions["intervention"] == "boost").sum() == 3


def test_a_batch_commits_at_its_end_or_not_at_all(database):
    coach, reader = create_coach(database), create_coach(database)
    with coach.batch_calls(["ada"]):
        record_episode(coach, "ada")
        coach.erase_person("ada")
        record_episode(coach, "ada", "disengage")
        record_episode(coach, "bo")
        assert reader.decisions.empty and len(coach.decisions) == 2
    effects = coach.effects
    with pytest.raises(ZeroDivisionError), coach.batch_calls():
        for person in range(5):
            record_episode(coach, person)
        raise ZeroDivisionError
    assert list(reader.decisions["behavior"]) == ["disengage", "exercise"]
    pd.testing.assert_frame_equal(coach.effects, effects)


@pytest.mark.parametrize("person", ["", "a\0", "\ud800", "x" * 257])
def test_an_id_that_a_database_cannot_store_is_refused(person):
    with pytest.raises(tm.InputError, match="`person` must have"):
        create_coach("sqlite://").recommend(person)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"burden": -2}, "world"),
        ({"to": "disengage"}, "target"),
        ({"menu": None}, "menu"),
        ({"population": {"discount": [0.3, 0.5, 0.8]}}, "prior"),
    ],
)
def test_a_changed_configuration_is_refused(tmp_path, change, message):
    decision = create_coach(path := tmp_path / "coach.db").recommend("ada")
    with pytest.raises(tm.InputError, match=f"in its {message}.*another `database`"):
        create_coach(path, **change)
    assert create_coach(path, explore=0.1, population=None).recommend("ada") == decision


def test_a_later_schema_and_a_foreign_file_are_refused(tmp_path):
    create_coach(path := tmp_path / "coach.db").close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE traitmap_coach SET schema_version = 2")
    with pytest.raises(tm.InputError, match="schema version 2"):
        create_coach(path)
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(DatabaseError, match="not a database"):
        create_coach(path)
    assert path.read_text() == "Not a database. " * 20
    with pytest.raises(tm.InputError, match="SQLite or PostgreSQL URL"):
        create_coach("unknown://")


def test_version_1_file_imports_once(database):
    path = SAVED_DIRECTORY / "coach-v1.json"
    expected, coach = tm.Coach.load(path, "chain"), tm.Coach.load(path, "chain", database=database)
    assert coach.export_person("ada") == expected.export_person("ada")
    options = {"menu": coach.menu, "database": database}
    reopened = tm.Coach("chain", "exercise", **options, **coach.settings)
    assert reopened.recommend("ada") == expected.recommend("ada")
    with pytest.raises(tm.InputError, match="has decisions already"):
        tm.Coach.load(SAVED_DIRECTORY / "coach-v2.json", "chain", database=database)
    coach.erase_person("ada")
    assert tm.Coach.load(path, "chain", database=database).decisions.empty


def test_erasure_leaves_no_bytes_in_the_sqlite_files(tmp_path):
    coach = create_coach(tmp_path / "coach.db")
    for index in range(60):
        record_episode(coach, "erased-person" if index % 3 else f"p{index}")
    assert any(b"erased-person" in path.read_bytes() for path in tmp_path.iterdir())
    coach.erase_person("erased-person")
    assert not any(b"erased-person" in path.read_bytes() for path in tmp_path.iterdir())
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.iterdir())


def test_a_database_coach_saves_a_file_that_loads(database, tmp_path):
    record_episode(coach := create_coach(database), "ada")
    for name in ("backup.json", "other.json", "backup.json"):
        record_episode(coach, "ada")
        coach.save(tmp_path / name)
    loaded = tm.Coach.load(tmp_path / "backup.json", "chain")
    assert loaded.export_person("ada") == coach.export_person("ada")


def test_the_sample_of_schema_version_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "coach.db")) as connection:
        connection.executescript((SAVED_DIRECTORY / "coach-database-v1.sql").read_text())
    coach = create_coach(tmp_path / "coach.db")
    expected = tm.Coach.load(SAVED_DIRECTORY / "coach-v2-decisions.json", "chain")
    pd.testing.assert_frame_equal(coach.effects, expected.effects)
    assert coach.export_person("ada") == expected.export_person("ada")
    first, second, third = coach.export_person("ada")["decisions"]
    assert (first["request_id"], first["outcome"]["steps"]) == ("a", [["0", "quit"]])
    assert second["restriction"] == "unavailable" and not second["outcome"]["delivered"]
    assert coach.recommend("ada", request_id="c").decision_id == third["decision_id"]
