"""Acknowledged requests survive `kill -9`, concurrent processes and a database restart."""

import http.client
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import traitmap as tm
from tests.server.processes import TIMEOUT_SECONDS, wait_until

CLIENT_COUNT, KILL_COUNT, PERSON_COUNT = 16, 3, 40


def test_no_acknowledged_request_is_lost_or_doubled(database, deployment, start_service):
    process_count = 1 if database.startswith("sqlite") else 2
    # The processes race to create the tables.
    services = [start_service(database) for _ in range(process_count)]
    for service in services:
        service.wait_until_started()
    is_finished, decisions, outcomes, interruptions = threading.Event(), {}, {}, []

    def post_until_acknowledged(rng, path, body):
        for _ in range(100):
            service = rng.choice(wait_until(lambda: [x for x in services if x and x.port]))
            try:
                status, answer = service.send_request("POST", path, body)
            except (OSError, http.client.HTTPException):
                interruptions.append(path)
                continue
            assert status == 200, answer
            return answer
        raise AssertionError(f"{path} was never acknowledged.")

    def run_client(client_index):
        rng = random.Random(client_index)
        for index in range(10_000):
            if is_finished.is_set():
                break
            key = f"p{rng.randrange(PERSON_COUNT)}", f"{client_index}-{index}"
            body = {"person": key[0], "request_id": key[1]}
            decisions[key] = decision = post_until_acknowledged(rng, "/v1/decisions", body)
            if rng.random() < 0.2:
                assert post_until_acknowledged(rng, "/v1/decisions", body) == decision
            outcome = {"behavior": rng.choice(["exercise", "disengage"])}
            for _ in range(rng.randrange(3)):  # An outcome comes never, once or twice.
                path = f"/v1/decisions/{decision['decision_id']}/outcome"
                post_until_acknowledged(rng, path, outcome)
                outcomes[key] = outcome["behavior"]

    def wait_for_progress():
        target_count = len(decisions) + 20
        wait_until(lambda: len(decisions) >= target_count or any(x.done() for x in clients))

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        clients = [pool.submit(run_client, index) for index in range(CLIENT_COUNT)]
        try:
            for kill_index in range(KILL_COUNT):
                wait_for_progress()
                time.sleep(random.Random(kill_index).uniform(0, 0.05))
                index = kill_index % process_count
                victim, services[index] = services[index], None
                victim.kill()
                services[index] = start_service(database).wait_until_started()
            wait_for_progress()
        finally:
            is_finished.set()
        for client in clients:
            client.result(TIMEOUT_SECONDS)

    coach = tm.coaching.load_deployment(deployment, database=database)
    records = coach._list_records()
    stored = [((key, x.request_id), x) for key, record in records.items() for x in record.decisions]
    assert interruptions and sorted(key for key, _ in stored) == sorted(decisions)
    for key, decision in stored:
        assert decisions[key].items() <= coach.get_decision(decision.decision_id).items()
        assert (decision.outcome and decision.outcome.report.behavior) == outcomes.get(key)
    with coach._store.begin(read_only=True) as transaction:
        expected = sum(record.contribution.get("1", 0) for record in records.values())
        np.testing.assert_allclose(transaction.totals["1"], expected, atol=1e-8)


def test_the_service_outlives_a_crash_of_postgresql(postgres, start_service):
    service = start_service(database := postgres.create_database()).wait_until_started()
    request = "POST", "/v1/decisions", {"person": "ada", "request_id": "1"}
    acknowledged = service.send_request(*request)
    postgres.stop()
    try:
        assert (
            service.send_request(*request)[0] == service.send_request("GET", "/healthz")[0] == 503
        )
    finally:
        postgres.start()
    assert acknowledged[0] == 200 and service.send_request(*request) == acknowledged
    password = database.split(":")[2].partition("@")[0]
    assert password not in service.log_path.read_text()
