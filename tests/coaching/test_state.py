import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import traitmap as tm

SAVED_DIRECTORY = Path(__file__).parent.parent / "saved"
POPULATION = {"discount": [0.3, 0.5, 0.9]}


def create_coach(world="chain", to="exercise", **options):
    return tm.Coach(world, to, population=POPULATION, **options)


def record_episode(coach, person, behavior="exercise"):
    coach.recommend(person)
    coach.update(person, behavior)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "coach.json"


def test_exploration_depends_only_on_seed_person_and_episode(path):
    coach = create_coach(explore=1)
    coach.save(path)
    for person in range(400):
        record_episode(coach, person)
        record_episode(coach, person)
    offers = coach.decisions.pivot(index="person", columns="episode", values="intervention")
    assert stats.chisquare(pd.crosstab(offers[0], offers[1]), axis=None).pvalue > 0.001
    for person in ("399", "5", "77"):
        assert tm.Coach.load(path, "chain").recommend(person).intervention == offers[0][person]


@pytest.mark.parametrize("version", [1, 2])
def test_stale_saves_keep_every_episode_once(path, version):
    path.write_bytes((SAVED_DIRECTORY / f"coach-v{version}.json").read_bytes())
    first, second = (tm.Coach.load(path, "chain") for _ in range(2))
    for coach, person in [(first, "a"), (second, "b")]:
        record_episode(coach, person)
        record_episode(coach, "shared")
    first.recommend("pending")
    for coach in (first, second, first, second):
        coach.save(path)
    loaded = tm.Coach.load(path, "chain")
    counts = loaded.decisions["person"].value_counts().to_dict()
    assert counts == {"ada": 2, "a": 1, "b": 1, "shared": 2}
    pd.testing.assert_frame_equal(loaded.effects, second.effects)
    loaded.update("pending", "exercise")


def test_concurrent_processes_lose_no_episode(path):
    create_coach(rationality=np.inf).save(path)
    code = """import sys, traitmap as tm
coach = tm.Coach.load(sys.argv[1], "chain")
print(flush=True)
sys.stdin.read()
for _ in range(15):
    coach.recommend("ada")
    coach.update("ada", "exercise")
    coach.save(sys.argv[1])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", code, path]
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
    assert first.returncode == second.returncode == 0
    assert len(tm.Coach.load(path, "chain").decisions) == 30


def test_unrelated_coaches_merge_or_raise_while_both_exist(path):
    first, second, incompatible = create_coach(), create_coach(), create_coach(to="disengage")
    for coach, person in [(first, "a"), (second, "b")]:
        record_episode(coach, person)
        coach.save(path)
    with pytest.raises(tm.InputError, match="another path"):
        incompatible.save(path)
    assert set(tm.Coach.load(path, "chain").decisions["person"]) == {"a", "b"}
    create_coach().save(path)  # A new coach replaces an earlier file, as any save does.
    assert tm.Coach.load(path, "chain").decisions.empty


def test_a_later_version_is_neither_loaded_nor_replaced(path):
    coach = create_coach()
    coach.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    for call in (lambda: tm.Coach.load(path, "chain"), lambda: coach.save(path)):
        with pytest.raises(tm.InputError, match="version 3"):
            call()


def test_load_checks_behavior_rules_and_ignores_the_display_name(path):
    world = tm.load_world("chain")
    goal = next(iter(world.behaviors["exercise"].ends_in))
    by_function = world.with_behaviors(lambda p: "exercise" if p.states[-1] == goal else "no")
    changes = [
        (world, {"exercise": {"first_action": "exercise"}, "disengage": {}}),
        (world, dict(reversed(world.behaviors.items()))),
        (by_function, lambda p: "no" if p.states[-1] == goal else "exercise"),
    ]
    for original, behaviors in changes:
        create_coach(original).save(path)
        assert tm.Coach.load(path, replace(original, name="renamed")).world.name == "renamed"
        with pytest.raises(tm.InputError, match="behavior rules"):
            tm.Coach.load(path, original.with_behaviors(behaviors))


def test_save_keeps_the_world_file(tmp_path):
    tm.load_world("chain").save(tmp_path / "world.toml")
    with pytest.raises(tm.InputError, match="input"):
        create_coach(tmp_path / "world.toml").save(tmp_path / "world.toml")


@pytest.mark.parametrize("name", ["log.csv", "decisions.csv", "study.toml"])
def test_write_logs_keeps_a_foreign_file(tmp_path, name):
    coach = create_coach()
    (tmp_path / name).write_text("person,episode\n")
    with pytest.raises(tm.InputError, match=name):
        coach.write_logs(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["person,episode\n"]
    coach.write_logs(tmp_path, force=True)
    assert (tmp_path / name).read_text() != "person,episode\n"


def test_write_logs_replaces_only_logs_whose_episodes_it_has(tmp_path):
    coach = create_coach()
    for person in "ab":
        record_episode(coach, person)
        coach.write_logs(tmp_path)
    with pytest.raises(tm.InputError, match="2 decisions"):
        create_coach().write_logs(tmp_path)
    assert list(pd.read_csv(tmp_path / "decisions.csv")["person"]) == ["a", "b"]


@pytest.mark.parametrize("version", [1, 2])
def test_saving_a_sample_keeps_its_content(path, version):
    coach = tm.Coach.load(SAVED_DIRECTORY / f"coach-v{version}.json", "chain")
    coach.save(path)
    assert tm.Coach.load(path, "chain").export_person("ada") == coach.export_person("ada")


def test_the_samples_of_the_step_and_feature_models_continue():
    step = tm.Coach.load(SAVED_DIRECTORY / "coach-v2-step.json", "exercise")
    assert list(step.log["action"]) == ["exercise", "skip"] * 2
    step.update("pending", action="exercise")
    assert step.recommend("ada", state="week=3,habit=0,pain=0").details["step"] == 2
    features = tm.coaching.FeatureCoach.load(SAVED_DIRECTORY / "coach-v2-features.json")
    assert list(features.decisions["mood"]) == [1, 2, 3, 4]
    features.recommend("ada", features={"stress": 1})
    features.update("ada", outcomes={"mood": 5})
    assert np.isfinite(features.effects["estimate"]).all()


@pytest.mark.parametrize("changed", [(0.6, 0.2), (0.5, 0.3)])
def test_load_checks_believed_and_true_probabilities(path, changed):
    def build_world(believed, true):
        outcomes = [("done", believed, 1, true), ("start", 1 - believed, 0, 1 - true)]
        transitions = [("start", "try", outcomes)]
        return tm.worlds.world_from_transitions(transitions, start="start", terminal="done")

    create_coach(build_world(0.5, 0.2), "done", rationality=np.inf).save(path)
    with pytest.raises(tm.InputError, match="in its dynamics"):
        tm.Coach.load(path, build_world(*changed))


def test_a_saved_setting_may_be_named_like_an_argument(path):
    world = replace(tm.load_world("chain"), parameters={**tm.load_world("chain").parameters})
    world.parameters.update(budget=1.0, lapse=0.0)
    create_coach(world.set(budget=2), rationality=3).save(path)
    content = json.loads(path.read_text())
    assert content["world"]["assumptions"]["lapse"] == "0"  # As version 1 stored it.
    content["settings"]["budget"] = 2
    path.write_text(json.dumps(content))
    for _ in range(2):
        (coach := tm.Coach.load(path, world)).save(path)
        assert coach.world.parameters["budget"] == 2 and coach.budget is None
