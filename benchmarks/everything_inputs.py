"""Write the simulated inputs of `everything.py` to the working directory, at sizes 1 and 10."""

from pathlib import Path

import numpy as np
import pandas as pd

import traitmap as tm

RANGES = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
PROGRAM = """
options.weeks = WEEKS
parameters = { effort = 1.2, benefit = 0.6 }
each_step = { update = { week = "week + 1" }, reward = "benefit * routine" }
terminal = { completed = { when = "week > weeks", reward = "routine" }, dropped_out = {} }

[variables]
week = { min = 1, max = "weeks + 1" }
routine = { min = 0, max = 3, clip = true }
mood = { values = ["good", "low"] }

[[transitions]]
action = "practice"
reward = "-effort * (1.5 if mood == 'low' else 1)"
outcomes = [
  { probability = "confidence", update = { routine = "routine + 1", mood = "'good'" } },
  { probability = "1 - confidence", update = { mood = "'low'" } },
]

[[transitions]]
action = "rest"
outcomes = [{ reward = -0.2, update = { routine = "routine - 1" } }]

[[transitions]]
action = "quit"
when = "week > 1"
outcomes = [{ to = "dropped_out", reward = -0.5 }]

[behaviors]
drops_out = { ends_in = ["dropped_out"] }
practices = { when = "2 * count(practice) >= weeks" }
drifts = {}
"""
MAPPING = """
world = "program1.toml"
period = "7 days"
actions = { practice = "practiced" }
default_action = "rest"
dropout = { action = "quit", timeout = "21 days" }
variables = { mood = "mood" }
"""
DEPLOYMENT = """
world = "program1.toml"
to = "completed"
decision_point = "step"
rationality = 2
"""


def build_course_world(days, max_missed):
    """A course of pills. It fails after some missed doses, and a double dose saves a day."""

    def list_actions(state):
        if isinstance(state, str):
            return None
        day, missed_count = state
        advance_days = lambda step: "cured" if day + step >= days else (day + step, missed_count)  # noqa: E731
        format_reward = lambda step: f"{3 * days * (day + step >= days)}"  # noqa: E731
        missed_state = (day, missed_count + 1) if missed_count + 1 < max_missed else "relapsed"
        return {
            "stop": [("stopped", 1, 1)],
            "take": [
                (advance_days(1), "confidence", f"{format_reward(1)} - nausea / {days}"),
                (missed_state, "1 - confidence"),
            ],
            "double": [
                (advance_days(2), "confidence ** 3", f"{format_reward(2)} - 3 * nausea / {days}"),
                (missed_state, "1 - confidence ** 3"),
            ],
        }

    rules = {"rushes": {"takes": "double"}, "completes": {"ends_in": "cured"}, "stops": {}}
    return tm.world_from_function(
        list_actions, start=(0, 0), parameters={"nausea": 1}, behaviors=rules
    )


def write_worlds(n):
    build_course_world(*{1: (10, 10), 10: (25, 40)}[n]).save(f"course{n}.toml")
    Path(f"program{n}.toml").write_text(PROGRAM.replace("WEEKS", str(10 * n)))
    rows = [
        (state, action, *outcome[:3])
        for state, action, outcomes in build_course_world(100 * n, 10).iterate_transitions()
        for outcome in outcomes
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    table.replace("nausea", "1", regex=True).to_csv(f"large{n}.csv", index=False)


def write_logs(n, rng):
    tm.Population.of(100_000 * n, **RANGES).to_frame().to_csv(f"people{n}.csv", index=False)
    for stem, person_count in {"log": 1000 * n, "few": 100 * n}.items():
        log = tm.simulate("short.toml", RANGES, people=person_count, rationality=2).log
        log.to_csv(f"{stem}{n}.csv", index=False)
    learners = {"learning_rate": (0.1, 0.6), "rationality": (2, 6)}
    log = tm.simulate("bandit", learners, agent="q_learning", people=10 * n, episodes=200).log
    log.to_csv(f"choices{n}.csv", index=False)

    log = tm.simulate("program1.toml", RANGES, people=100 * n, episodes=1, rationality=2).log
    log = log[["person", "episode", "step", "week", "mood", "action"]]
    log.to_csv(f"hidden{n}.csv", index=False)
    users = pd.DataFrame({"person": log["person"].unique(), "age": rng.integers(20, 70, 100 * n)})
    users.to_csv(f"users{n}.csv", index=False)


def write_events(n):
    log = tm.simulate("program1.toml", RANGES, people=1000 * n, episodes=1, rationality=2).log
    log = log[log["action"] != "quit"]
    events = {
        "user_id": log["person"],
        "timestamp": pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * log["week"], unit="D"),
        "event_type": log["action"].astype(str).map({"practice": "practiced", "rest": "opened"}),
        "mood": log["mood"],
    }
    pd.DataFrame(events).to_csv(f"events{n}.csv", index=False)
    Path(f"mapping{n}.toml").write_text(f'events = "events{n}.csv"{MAPPING}')


def write_questionnaire(n, rng):
    person, size = np.repeat(np.arange(100 * n), 60), 6000 * n
    delay, sooner = rng.choice([3, 14, 45, 120, 400], size), rng.integers(5, 80, size)
    later_value = 80 / (1 + rng.lognormal(-4, 1.2, 100 * n)[person] * delay)
    choices = {"subjID": person, "delay_later": delay, "amount_later": 80, "delay_sooner": 0}
    choices |= {
        "amount_sooner": sooner,
        "choice": 1 * (later_value - sooner > rng.logistic(0, 6, size)),
    }
    pd.DataFrame(choices).to_csv(f"money{n}.csv", index=False)


def write_study(n, rng):
    size, features = 8000 * n, ["mood", "sleep", "stress", "busy"]
    visits = pd.DataFrame(rng.normal(size=(size, 4)), columns=features)
    visits["person"], visits["day"] = np.divmod(np.arange(size), 8)
    visits["action"] = rng.choice(["none", "text", "call"], size)
    call_effect = (visits["action"] == "call") * visits["mood"] / 10
    visits["taken"] = 1 * (rng.random(size) < 0.5 + call_effect)
    visits.to_csv(f"visits{n}.csv", index=False)
    Path(f"study{n}.toml").write_text(
        f'log = "visits{n}.csv"\ntime = "day"\nfeatures = {features}\n'
        'outcomes.taken = { range = [0, 1], reported = "same" }\n'
    )


def write_database(n):
    coach = tm.coaching.load_deployment("deployment.toml", database=f"decisions{n}.db")
    with coach, coach.batch_calls():
        for person in range(100 * n):
            decision = coach.recommend(person, state="week=1,routine=0,mood=good")
            coach.record_outcome(decision.decision_id, action="practice")


if __name__ == "__main__":
    rng = np.random.default_rng(7)
    build_course_world(5, 3).save("short.toml")
    Path("deployment.toml").write_text(DEPLOYMENT)
    for n in (1, 10):
        write_worlds(n)
        write_logs(n, rng)
        write_events(n)
        write_questionnaire(n, rng)
        write_study(n, rng)
        write_database(n)
    tm.fit("short.toml", "few1.csv").save("fit.nc")
    tm.surrogates.train("short.toml", users=100, updates=10).save("trained.safetensors")
