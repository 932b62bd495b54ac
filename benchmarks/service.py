"""The decision service's request rate, against bare FastAPI endpoints that commit one row.

Run, on Linux and from the repository's root: python -m benchmarks.service [--quick] [--postgresql]

The database holds 100,000 people: copies of 200 simulated people with three decisions each. Each
of 16 keep-alive clients requests a decision for a random stored person, then posts its outcome.
All servers use Uvicorn with the same settings, and SQLite with a write-ahead log and full fsync.
They are measured in alternating rounds. All traffic stays on loopback.
"""

import argparse
import asyncio
import json
import os
import random
import secrets
import sqlite3
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import uvloop
from fastapi import FastAPI
from pydantic import BaseModel

import traitmap as tm
from tests.server.processes import CONTEXT, Service, run_postgres
from traitmap.server.runner import bind_socket, run_app

CLIENT_COUNT, TEMPLATE_COUNT, HISTORY_LENGTH = 16, 200, 3
STATES = [
    f"week={week},habit={habit},pain={pain}"
    for week, habit, pain in [(1, 0, 1), (2, 1, 0), (3, 2, 0), (4, 3, 0)]
]
STUDY = """
features = ["stress", "craving", "hour"]
actions = ["none", "prompt"]
outcomes.abstinent = { range = [0, 1], reported = "same" }
"""
DEPLOYMENTS = {
    "step": """
world = "exercise"
to = "completed"
decision_point = "step"
menu = [
  { name = "goal", shifts = "discount", mean = 0.2, cost = 0.02 },
  { name = "pep talk", shifts = "confidence", mean = 0.2, cost = 0.01 },
  { name = "shorter", shifts = "burden", mean = -1, cost = 0.04 },
]
""",
    "episode": 'world = "chain"\nto = "exercise"',
    "features": 'study = "study.toml"',
}


def draw_arguments(kind, rng, index):
    """Return the arguments of a simulated decision and of its outcome."""
    if kind == "step":
        return {"state": STATES[index]}, {"action": rng.choice(["exercise", "exercise", "skip"])}
    if kind == "episode":
        return {}, {"behavior": rng.choice(["exercise", "disengage"])}
    features = {name: rng.random() for name in ("stress", "craving", "hour")}
    return {"features": features}, {"outcomes": {"abstinent": rng.randrange(2)}}


def populate_database(kind, deployment, database, person_count):
    """Store simulated people with the IDs 0, 1, ..., and their copies 1-0, 1-1, ..."""
    rng = random.Random(0)
    with tm.coaching.load_deployment(deployment, database=database) as coach, coach.batch_calls():
        for index in range(HISTORY_LENGTH):
            for person in range(TEMPLATE_COUNT):
                context, outcome = draw_arguments(kind, rng, index)
                decision = coach.recommend(person, request_id=index, **context)
                coach.record_outcome(decision.decision_id, **outcome)
    copies = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < :count)"
    statements = [
        f"""INSERT INTO traitmap_decisions (decision_id, person_id, decision_index, content)
        {copies} SELECT decision_id || n, n || '-' || person_id, decision_index,
        replace(content, decision_id, decision_id || n) FROM c CROSS JOIN traitmap_decisions""",
        f"""INSERT INTO traitmap_contributions {copies}
        SELECT n || '-' || person_id, content FROM c CROSS JOIN traitmap_contributions""",
        "ANALYZE",
    ]
    engine = sa.create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement), {"count": person_count // TEMPLATE_COUNT})
    engine.dispose()


class BareRequest(BaseModel):
    person: str
    request_id: str


def run_bare_server(listener, database, uses_sqlalchemy):
    """Serve one endpoint that inserts and commits one row."""
    app, engine = (
        FastAPI(),
        sa.create_engine(database.replace("postgresql:", "postgresql+psycopg:")),
    )
    if database.startswith("sqlite"):
        pragmas = "PRAGMA busy_timeout=30000; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        sa.event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
    with engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE bare (id text PRIMARY KEY, person text)"))
    insert = sa.text("INSERT INTO bare VALUES (:id, :person)")

    def commit_with_sqlalchemy(body: BareRequest):
        row = {"id": secrets.token_hex(16), "person": body.person}
        with engine.begin() as connection:
            connection.execute(insert, row)
        return {"decision_id": row["id"]}

    async def commit_with_sqlite3(body: BareRequest):
        row = {"id": secrets.token_hex(16), "person": body.person}
        direct.execute(insert.text, row)
        return {"decision_id": row["id"]}

    if not uses_sqlalchemy:
        direct = sqlite3.connect(engine.url.database, isolation_level=None)
        direct.executescript(pragmas)
    app.post("/v1/decisions")(commit_with_sqlalchemy if uses_sqlalchemy else commit_with_sqlite3)
    run_app(app, listener)


async def run_client(kind, port, person_count, duration, latencies):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    rng, deadline = random.Random(), time.perf_counter() + duration

    async def post_json(path, body):
        content, start = json.dumps(body), time.perf_counter()
        writer.write(
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(content)}\r\n\r\n{content}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
        assert head.split()[1] == b"200", answer
        latencies.append(time.perf_counter() - start)
        return json.loads(answer)

    while time.perf_counter() < deadline:
        person = f"{rng.randint(1, person_count // TEMPLATE_COUNT)}-{rng.randrange(TEMPLATE_COUNT)}"
        context, outcome = draw_arguments(kind, rng, HISTORY_LENGTH)
        body = {"person": person, "request_id": secrets.token_hex(8), **context}
        decision = await post_json("/v1/decisions", body)
        if kind in DEPLOYMENTS:
            await post_json(f"/v1/decisions/{decision['decision_id']}/outcome", outcome)
    writer.close()


def read_cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_round(kind, process, port, person_count, duration):
    """Return the latencies, the elapsed seconds and the server's CPU seconds."""
    latencies = []

    async def run_clients():
        arguments = kind, port, person_count, duration, latencies
        await asyncio.gather(*(run_client(*arguments) for _ in range(CLIENT_COUNT)))

    start, start_cpu = time.perf_counter(), read_cpu_seconds(process)
    uvloop.run(run_clients())
    return latencies, time.perf_counter() - start, read_cpu_seconds(process) - start_cpu


def start_servers(stack, kinds, person_count, uses_postgres):
    """Return each server's process and port, by name."""
    directory, servers = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
    cluster = stack.enter_context(run_postgres()) if uses_postgres else None

    def create_database():
        return cluster.create_database() if cluster else f"sqlite:///{directory}/{len(servers)}.db"

    for name in ["bare, SQLAlchemy", "bare, async sqlite3"][: 1 if cluster else 2]:
        with bind_socket("127.0.0.1", 0) as listener:
            arguments = listener, create_database(), "SQLAlchemy" in name
            (process := CONTEXT.Process(target=run_bare_server, args=arguments)).start()
            servers[name] = process, listener.getsockname()[1]
        stack.callback(process.kill)
    (directory / "study.toml").write_text(STUDY)
    for kind in kinds:
        (deployment := directory / f"{kind}.toml").write_text(DEPLOYMENTS[kind])
        populate_database(kind, deployment, database := create_database(), person_count)
        stack.callback((service := Service(deployment, database)).kill)
        servers[kind] = service.process, service.wait_until_started().port
    return servers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 people and one short round")
    parser.add_argument("--postgresql", action="store_true", help="use a throwaway cluster")
    parser.add_argument("--kinds", nargs="+", choices=DEPLOYMENTS, default=list(DEPLOYMENTS))
    options = parser.parse_args()
    person_count, round_count = (2000, 1) if options.quick else (100_000, 3)
    with ExitStack() as stack:
        servers = start_servers(stack, options.kinds, person_count, options.postgresql)
        os.sync()
        rounds = [
            {
                name: measure_round(name, *server, person_count, duration)
                for name, server in servers.items()
            }
            for duration in [0.2] + [1.5] * round_count
        ][1:]  # The first round warms the servers up.
    print(f"{'server':20} requests/s  of the best bare  p50 ms  p99 ms  CPU ms/request")
    best_rate = 0
    for name in servers:
        latencies, elapsed, cpu = zip(*(results[name] for results in rounds), strict=True)
        latencies = np.concatenate(latencies)
        rate, (median, tail) = len(latencies) / sum(elapsed), np.percentile(latencies, [50, 99])
        best_rate = best_rate if name in DEPLOYMENTS else max(best_rate, rate)
        ratio = f"{rate / best_rate:.2f}" if name in DEPLOYMENTS else ""
        print(
            f"{name:20} {rate:10.0f} {ratio:>17} {1000 * median:7.1f} {1000 * tail:7.1f} "
            f"{1000 * sum(cpu) / len(latencies):15.2f}"
        )


if __name__ == "__main__":
    main()
