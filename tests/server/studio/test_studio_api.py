import base64
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import traitmap as tm
from traitmap.server.studio.documents import Workspace, open_example

ROOT = Path(__file__).parents[3]
TEXT = open_example("exercise")["text"]
AXES = [["discount", 0.4, 0.99], ["confidence", 0.4, 0.99]]
RANGES = {"discount": (0.6, 0.99), "confidence": (0.5, 0.95)}


@pytest.fixture
def client(studio):
    headers = {"Authorization": f"Bearer {studio.token}"}
    with httpx.Client(
        base_url=f"{studio.origin}/api/", headers=headers, timeout=300, trust_env=False
    ) as client:
        yield client


def compute_result(client, operation, text=TEXT, values=None, **fields):
    query = {"design": {"text": text, "values": values or {}}, "axes": AXES, **fields}
    return client.post(f"compute/{operation}", json=query).json()


def upload_file(client, route, name, content):
    return client.post(route, json={"name": name, "content": base64.b64encode(content).decode()})


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "studio.test"}, 403),
        ({"Origin": "http://studio.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_rejected_requests_write_nothing(studio, client, headers, status):
    response = client.post("save", json={"name": "a.toml", "text": ""}, headers=headers)
    assert response.status_code == status
    assert list(studio.directory.iterdir()) == []


def test_the_page_holds_no_token_and_allows_no_other_origin(studio, client):
    response = client.get(studio.origin)
    assert studio.origin.startswith("http://127.0.0.1:") and studio.token not in response.text
    assert "default-src 'self'" in response.headers["content-security-policy"]


def test_only_toml_files_of_the_directory_are_opened_and_saved(studio, client, tmp_path):
    (outside := tmp_path / "outside.toml").write_text("unchanged")
    (studio.directory / "link.toml").symlink_to(outside)
    for name in (str(outside), f"../{tmp_path.name}/outside.toml", "link.toml", "script.py"):
        assert client.post("open", json={"kind": "file", "name": name}).status_code == 422
        assert client.post("open", json={"kind": "example", "name": name}).status_code == 422
        assert client.post("save", json={"name": name, "text": ""}).status_code == 422
    assert outside.read_text() == "unchanged"
    assert client.post("workspace").json()["files"] == []


def test_a_text_cannot_read_a_table(studio, client):
    (table := studio.directory / "a.csv").write_text("state,action,next_state\nhidden,go,end\n")
    (error,) = compute_result(client, "describe", f"table = '{table}'")["errors"]
    assert "names a file" in error["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_opens_in_its_encoding(client, encoding):
    text = f"# Séance d'été, à répéter\n{TEXT}"
    content = text.replace("\n", "\r\n").encode(encoding)
    assert upload_file(client, "decode", "a.toml", content).json()["text"] == text


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (TEXT.replace("flare = 0.2", "flare = "), 17),
        (TEXT.replace("wellbeing * habit", "welbeing * habit"), 22),
        ('start = "a"\nhorizn = 3', 2),
        ('start = "a"\nterminal = [', 2),
    ],
)
def test_errors_have_their_lines(client, text, line):
    assert compute_result(client, "describe", text)["errors"][0]["line"] == line


def test_sliders_change_only_their_numbers(client):
    result = compute_result(client, "describe", values={"burden": 1.5, "weeks": 8})
    expected = TEXT.replace("burden = 2.5", "burden = 1.5").replace("weeks = 12", "weeks = 8")
    assert result["text"] == expected
    assert result["parameters"][0]["explanation"] == "The effort of one week's exercise."


def test_every_example_is_described(client):
    for name in ("starter", *(entry["name"] for entry in compute_result(client, "examples"))):
        result = compute_result(client, "describe", open_example(name)["text"])
        assert result["errors"] == [] and len(result["traits"]) >= 2, name


def test_a_comparison_equals_the_library_forecast(client):
    people = {"ranges": RANGES, "values": {"rationality": 2}}
    result = compute_result(
        client, "forecast", values={"burden": 1.5}, pinned={"text": TEXT}, people=people
    )
    expected = tm.forecast_outcomes("exercise", RANGES, vary={"burden": [2.5, 1.5]}, rationality=2)
    for variant, expected_variant in zip(result["variants"], expected.variants, strict=True):
        assert variant["endings"] == pytest.approx(expected_variant.endings)


def test_a_timeline_is_that_of_the_typical_user_at_the_point(client):
    axes, people = [AXES[0], ["burden", 0, 5]], {"ranges": {"confidence": [0.85, 0.95]}}
    result = compute_result(client, "timeline", axes=axes, point=[0.95, 1], people=people)
    plan = tm.solve("exercise", discount=0.95, burden=1, confidence=0.9)
    assert result["current"]["actions"] == list(plan.path.actions)
    assert result["current"]["endings"]["completed"] == pytest.approx(
        plan.endings.item(0), abs=1e-3
    )


def test_a_saved_fit_is_a_population(client):
    path = ROOT / "tests" / "saved" / "fit-v2.nc"
    people = {"upload": upload_file(client, "population", "a.nc", path.read_bytes()).json()["key"]}
    (variant,) = compute_result(client, "forecast", people=people)["variants"]
    expected = tm.forecast_outcomes("exercise", path).variants[0].endings
    assert variant["endings"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"discount\n0.5\n7\n", "users.csv"), (b"discount,burdn\n0.5,1\n", "burden")],
)
def test_an_invalid_population_names_its_cause(client, content, message):
    people = {"upload": upload_file(client, "population", "users.csv", content).json()["key"]}
    error = compute_result(client, "describe", people=people)["upload"]["error"]
    assert message in error and "traitmap-studio-" not in error


def test_a_long_computation_and_its_queue_are_canceled(client):
    text = TEXT.replace("weeks = 12", "weeks = 20000")
    with ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(compute_result, client, "forecast", text, people={"ranges": RANGES})
            for _ in range(2)
        ]
        time.sleep(0.5)
        while not all(future.done() for future in futures):
            client.post("cancel")
            time.sleep(0.5)
    assert all(future.result()["is_canceled"] for future in futures)
    assert "variants" in compute_result(client, "forecast")


def test_an_abandoned_computation_does_not_block_the_next(client):
    assert "variants" in compute_result(client, "forecast")
    design = {"text": TEXT, "values": {"weeks": 20000}}
    with pytest.raises(httpx.ReadTimeout):
        query = {"design": design, "people": {"ranges": RANGES}}
        client.post("compute/forecast", json=query, timeout=1)
    assert "variants" in compute_result(client, "forecast")


def test_a_file_opens_with_its_directory_and_a_table_as_a_copy(tmp_path):
    (path := tmp_path / "mine.toml").write_text(TEXT)
    workspace = Workspace(path)
    assert workspace.directory == tmp_path.resolve() and workspace.initial_document["revision"]
    tm.load_world("wall").save(tmp_path / "wall.nc")
    document = Workspace(tmp_path / "wall.nc").initial_document
    assert (document["name"], document["revision"]) == ("wall.toml", None)


def test_the_command_names_what_is_missing(cli, monkeypatch, tmp_path):
    assert "Cannot read" in cli("studio", tmp_path / "missing.toml", status=2)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "'server' extra" in cli("studio", status=2)


def test_a_learner_has_its_own_traits_and_a_forecast(client):
    text = f'agent = "q_learning"\n{TEXT}'
    assert "learning_rate" in [
        x["name"] for x in compute_result(client, "describe", text)["traits"]
    ]
    assert compute_result(client, "forecast", text)["method"] == "sampled"
    assert "q_learning" in compute_result(client, "map", text)["detail"]
