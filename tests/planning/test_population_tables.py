import pandas as pd
import pytest
import xarray as xr

import traitmap as tm
from traitmap.agents import rollouts
from traitmap.planning import as_population
from traitmap.planning.populations.serialization import FIT_VERSION, encode_population
from traitmap.storage import save_tree

IDS = ["P17", "007", "7", "aB3x", "Ab3X", "9007199254740993"]


@pytest.fixture
def people():
    return pd.DataFrame({"Participant": IDS, "discount": [0.9, 0.5, 0.6, 0.7, 0.8, 0.95]})


def test_simulate_keeps_a_tables_people_and_their_ids(people, tmp_path):
    people.to_csv(tmp_path / "people.csv", index=False)
    simulation = tm.simulate("chain", tmp_path / "people.csv")
    assert simulation.people.to_numpy().tolist() == people.to_numpy().tolist()
    assert simulation.log["person"].unique().tolist() == IDS


@pytest.mark.parametrize("count", [3, 14])
def test_sampled_people_have_unique_ids_that_name_their_row(people, count):
    sampled = tm.simulate("chain", people, people=count).people
    assert sampled["person"].nunique() == count
    originals = sampled["person"].str.split().str[0]
    expected = people.set_index("Participant")["discount"][originals]
    assert sampled["discount"].tolist() == expected.tolist()


def test_rows_with_a_repeated_id_are_draws(people):
    simulation = tm.simulate("chain", pd.concat([people, people[:1]]))
    assert len(simulation.people) == 100
    assert "'P17' repeats" in simulation.summary()


def test_every_row_and_column_is_used_or_reported(ankle_file, tmp_path):
    (path := tmp_path / "people.csv").write_text(
        "person,discount,Burden,site,notes\na,0.8,$1,north,\n,,,,\nb,0.9,$2,south,\nMean,0.85,1.5,,\n"
    )
    simulation = tm.simulate(ankle_file, path)
    assert simulation.people["burden"].tolist() == [1, 2]
    assert sum(simulation.to_dict()["excluded_rows"].values()) == 2
    assert "Excluded 2 rows" in simulation.summary()
    assert "Ignored columns: site, notes." in simulation.summary()


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("burden", "high", "row 1, column 'burden': 'high' is not a number"),
        ("Recovery", None, "row 1, column 'Recovery': a blank"),
        ("agent", "sophisticated", "cannot differ between people"),
        ("confidence", 80, "row 1, column 'confidence'"),
    ],
)
def test_an_unreadable_setting_is_rejected(ankle_file, people, column, cell, message):
    with pytest.raises(tm.InputError, match=message):
        tm.simulate(ankle_file, people.assign(**{column: cell}))


def test_a_fit_of_a_later_version_is_rejected(tmp_path):
    tree = xr.DataTree.from_dict(
        {"population": encode_population(tm.Population({"discount": [0.5]}))}
    )
    save_tree(tree, tmp_path / "fit.nc", kind="fit", version=FIT_VERSION + 1)
    with pytest.raises(tm.InputError, match="Upgrade traitmap"):
        as_population(tmp_path / "fit.nc")


def test_write_log_replaces_only_an_unmodified_output(tmp_path):
    first, second = (tm.simulate("chain", people=count) for count in (1, 2))
    first.write_log(path := tmp_path / "log.csv")
    second.write_log(path)
    assert len(pd.read_csv(path)) == len(second.log)
    real_log = path.read_bytes().replace(b"p1", b"P17")
    for target in (path, tmp_path / "other.csv"):
        target.write_bytes(real_log)
        with pytest.raises(tm.InputError, match="force"):
            first.write_log(target)
        assert target.read_bytes() == real_log
        first.write_log(target, force=True)
        assert len(pd.read_csv(target)) == len(first.log)


@pytest.mark.parametrize(("world", "people"), [("riverswim", 10**6), ("chain", 2 * 10**7)])
def test_a_log_over_the_row_limit_is_rejected_by_the_pilot_run(world, people):
    with pytest.raises(tm.InputError, match=r"would have about .* over the limit"):
        tm.simulate(world, {"discount": (0.95, 0.99)}, people=people)


def test_short_episodes_fit_under_the_row_limit_and_the_pilot_run_changes_nothing(monkeypatch):
    expected = tm.simulate("chain").log
    monkeypatch.setattr(rollouts, "MAX_ROWS", len(expected))
    assert tm.simulate("chain").log.equals(expected)
    monkeypatch.setattr(rollouts, "MAX_ROWS", len(expected) - 1)
    with pytest.raises(tm.InputError, match="over the limit"):
        tm.simulate("chain")


def test_a_directory_holds_one_file_per_person(tmp_path):
    for person, discount in (("P17", 0.5), ("P18", 0.9)):
        (tmp_path / f"{person}.csv").write_text(f"discount,confidence\n{discount},0.7\n")
    assert as_population(tmp_path).person_ids == ["P17", "P18"]
    assert as_population(tmp_path / "P17.csv").person_ids == ["p1"]
    for person in ("P17", "P18"):
        (tmp_path / f"{person}.csv").write_text(f"subject,discount\nS{person},0.7\n")
    assert as_population(tmp_path).person_ids == ["SP17", "SP18"]
