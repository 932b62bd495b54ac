import pytest

import traitmap as tm

WORLD = "state,action,next_state,probability,reward\na,go,b,1,0\na,stop,end,1,1\nb,stop,end,1,2\n"
FEATURES = "state,action,effort,comment\na,go,1,far\n,,,\nb,go,1,none such\nb,stop,2,near\n"
LOG = "episode,step,state,action\n1,0,a,go\n1,1,b,stop\n1,2,end,\n2,0,a,stop\n"
FEATURE_REPORT = {
    "excluded_rows": {"blank": 1, "with an unavailable action": 1},
    "ignored_columns": ["comment"],
}


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    files = {"world.csv": WORLD, "features.csv": FEATURES, "logs/7.csv": LOG, "logs/007.csv": LOG}
    for name, text in files.items():
        (tmp_path / name).write_text(text)


def test_identify_reports_excluded_feature_rows():
    result = tm.identify("world.csv", rewards="features.csv")
    assert FEATURE_REPORT.items() <= result.to_dict().items()
    assert "1 blank, 1 with an unavailable action" in result.summary()
    assert "comment" in result.summary()


def test_an_unknown_feature_value_is_not_zero(tmp_path):
    (tmp_path / "features.csv").write_text(FEATURES.replace("stop,2", "stop,n/a"))
    with pytest.raises(tm.InputError, match="row 5, column 'effort'"):
        tm.identify("world.csv", rewards="features.csv")


def test_irl_reports_excluded_rows_of_both_tables():
    result = tm.irl("world.csv", "logs", rewards="features.csv")
    assert (result.decisions, result.episodes) == (6, 4)
    assert result.to_dict()["excluded_rows"] == {"in a terminal state": 2}
    assert result.to_dict()["feature_table"] == FEATURE_REPORT
    assert "2 in a terminal state" in result.summary()
    with pytest.raises(tm.InputError, match="is an input"):
        result.save("world.csv")
