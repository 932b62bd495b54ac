import json
import socket
from datetime import UTC, datetime

import pandas as pd
import pytest

from tests.server.conftest import DEPLOYMENT
from tests.server.processes import Service
from traitmap.server.decisions.middleware import MAX_BODY_BYTES


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    (path := tmp_path_factory.mktemp("service") / "deployment.toml").write_text(DEPLOYMENT)
    service = Service(path, str(path.with_suffix(".db")), token="test-token")
    try:
        yield service.wait_until_started()
    finally:
        service.kill()


def post_decision(service, person, request_id="1", **body):
    body |= {"person": person, "request_id": request_id}
    return service.send_request("POST", "/v1/decisions", body)


def test_a_decision_from_request_to_erasure(service):
    status, decision = post_decision(service, "clinic/é 7")
    assert status == 200 and set(decision) == {
        "decision_id",
        "intervention",
        "probability",
        "reason",
    }
    assert post_decision(service, "clinic/é 7") == (200, decision)
    assert post_decision(service, "clinic/é 7", 2)[1]["decision_id"] != decision["decision_id"]
    path, person_path = f"/v1/decisions/{decision['decision_id']}", "/v1/people/clinic%2F%C3%A9%207"
    stored = service.send_request("GET", path)[1]
    assert stored["outcome"] is None and stored.items() >= decision.items()
    assert abs(datetime.fromisoformat(stored["time"]) - datetime.now(UTC)).total_seconds() < 600
    for behavior, expected in [
        ("exercse", 422),
        ("exercise", 200),
        ("exercise", 200),
        ("other", 409),
    ]:
        assert (
            service.send_request("POST", f"{path}/outcome", {"behavior": behavior})[0] == expected
        )
    person = service.send_request("GET", person_path)[1]
    assert [item["outcome"] and item["outcome"]["behavior"] for item in person["decisions"]] == [
        "exercise",
        None,
    ]
    assert person["posterior"]["discount"]["mean"] > 0.6
    assert service.send_request("DELETE", person_path) == (200, {"erased_decisions": 2})
    assert service.send_request("DELETE", person_path) == (200, {"erased_decisions": 0})
    assert (
        service.send_request("GET", person_path)[0] == service.send_request("GET", path)[0] == 404
    )
    assert service.send_request("POST", f"{path}/outcome", {})[0] == 404


@pytest.mark.parametrize("restriction", [{"available": False}, {"allowed": []}])
def test_restrictions_are_respected(service, restriction):
    decision = post_decision(service, "restricted", str(restriction), **restriction)[1]
    assert (decision["intervention"], decision["probability"]) == ("nothing", 1)


@pytest.mark.parametrize(
    "body, expected_status, message",
    [
        ('{"person": "a"}', 422, "request_id"),
        ('{"person": "a", "request_id": "1", "availble": false}', 422, "availble"),
        ('{"person": "a", "request_id": "1", "allowed": ["bost"]}', 422, "Did you mean 'boost'"),
        ('{"person": "a", "request_id": "1", "features": {"x": NaN}}', 422, "features"),
        ('{"person": "a\\u0000", "request_id": "1"}', 422, "person"),
        ('{"person": "\\ud800", "request_id": "1"}', 422, "person"),
        ('{"person": ', 422, "JSON"),
        ("[" * 30_000, 400, "body"),
        (" " * (MAX_BODY_BYTES + 1), 413, "limit"),
        ([b" " * (MAX_BODY_BYTES + 1)], 413, "limit"),  # A list is sent without Content-Length.
    ],
    ids=range(10),
)
def test_an_invalid_body_is_refused_and_stores_nothing(service, body, expected_status, message):
    status, answer = service.send_request("POST", "/v1/decisions", body)
    assert status == expected_status and message in answer["detail"]
    assert service.send_request("GET", "/v1/people/a")[0] == 404


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic test-token", "Bearer é"])
def test_only_health_and_openapi_need_no_token(service, header):
    headers = {"Authorization": header}
    for method, path in [("POST", "/v1/decisions"), ("GET", "/v1/people/a"), ("DELETE", "/v1/x")]:
        assert service.send_request(method, path, headers=headers)[0] == 401
    assert service.send_request("GET", "/healthz", headers=headers) == (200, {"status": "ok"})
    schema = service.send_request("GET", "/openapi.json", headers=headers)[1]
    assert "/v1/people/{person}" in schema["paths"] and schema["security"] == [{"token": []}]


def test_the_log_has_no_personal_data_and_shutdown_is_clean(start_service, deployment, cli):
    service = start_service(str(deployment.with_suffix(".db"))).wait_until_started()
    decision = post_decision(service, "secret-person", "secret-request")[1]
    service.send_request("GET", "/v1/people/secret-person")
    service.send_request("GET", "/secret-path")
    assert service.send_request("GET", "/v1/people/a", headers={"Host": "secret.test"})[0] == 403
    text_type = {"Content-Type": "text/plain"}
    assert service.send_request("POST", "/v1/decisions", "secret", text_type)[0] == 415
    service.process.terminate()
    service.process.join(60)
    log = service.read_log()
    assert service.process.exitcode == 0 and log[-1]["event"] == "stopped"
    assert log[2].items() >= {"route": "/v1/people/{person}", "status": 200}.items()
    assert "secret" not in json.dumps(log) and decision["decision_id"] not in json.dumps(log)
    output_directory = deployment.parent / "export"
    result = cli("export-decisions", deployment, "--out", output_directory, "--json")
    assert result["row_counts"] == {"decisions.csv": 1, "log.csv": 0}
    exported = pd.read_csv(output_directory / "decisions.csv", dtype=str)
    assert list(exported["decision_id"]) == [decision["decision_id"]]


def test_serve_checks_its_address_before_listening(deployment, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "Cannot listen" in cli(
            "serve", deployment, "--port", listener.getsockname()[1], status=2
        )
    monkeypatch.setattr("traitmap.server.decisions.service.bind_socket", None)  # Never bind.
    assert "Set TRAITMAP_TOKEN" in cli("serve", deployment, "--host", "0.0.0.0", status=2)
    monkeypatch.setenv("TRAITMAP_TOKEN", "")
    assert "is empty" in cli("serve", deployment, status=2)


@pytest.mark.parametrize(
    "line, message",
    [
        ('budget = { count = 3, period = "7" }', "7 days"),
        ('budget = { cont = 3, period = "7 days" }', "Did you mean 'count'"),
        ('budgt = { count = 3, period = "7 days" }', "Did you mean 'budget'"),
        ("burdn = 3", "Did you mean 'burden'"),
        ('study = "study.toml"', "either"),
        ("[settings]\nseed = 1", "above the heading"),
    ],
)
def test_an_invalid_deployment_is_refused(deployment, cli, line, message):
    deployment.write_text(DEPLOYMENT + line)
    assert message in cli("serve", deployment, "--port", 0, status=2)
    assert list(deployment.parent.iterdir()) == [deployment]


def test_export_creates_no_database(deployment, cli):
    arguments = "export-decisions", deployment, "--out", deployment.parent / "export"
    assert "No coach has used" in cli(*arguments, status=2)
    assert list(deployment.parent.iterdir()) == [deployment]
