import pytest

import traitmap as tm
from traitmap.planning.populations import population
from traitmap.solvers.solver import Solver

PEOPLE = {"discount": (0.3, 0.99), "lapse": (0, 0.2)}
FACTORIES = {
    "plan": lambda: tm.solve("wall"),
    "noisy plan": lambda: tm.solve("wall", rationality=0.5, horizon=6, lapse=0.1),
    "plans": lambda: tm.solve("wall", discount=[0.5, 0.9]),
    "simulation": lambda: tm.simulate("chain", PEOPLE, people=5),
    "map": lambda: tm.behavior_map("wall"),
    "margin": lambda: tm.maps.margin(tm.behavior_map("wall")),
    "atlas": lambda: tm.atlas("wall"),
    "comparison": lambda: tm.compare("wall", "chain"),
    "sweep": lambda: tm.sweep("chain", {"burden": [-1]}),
    "nudge": lambda: tm.nudge("wall", "through", discount=0.45),
    "uptake": lambda: tm.nudge("wall", "through", population=PEOPLE, effect=0.1),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_output_neither_solves_nor_resamples(name, monkeypatch, tmp_path):
    with tm.parallel.workers(1):
        result = FACTORIES[name]()
    monkeypatch.delattr(Solver, "solve")
    monkeypatch.delattr(population, "resample_indices")
    assert repr(result) == result.summary() != ""
    assert result.to_dict()["warnings"] == []
    if name in ("nudge", "uptake", "sweep"):
        assert tm.plot(result).axes
    if name == "map":
        result.save(tmp_path / "map.nc")


def test_a_coarse_maps_warning_travels_to_every_derived_result():
    coarse = tm.behavior_map("chain", resolution=8)
    derived = tm.atlas(coarse), tm.compare(coarse, "wall"), tm.nudge(coarse, "exercise")
    for result in (coarse, *derived):
        assert [warning.code for warning in result.warnings] == ["coarse_resolution"]
        assert result.summary().startswith("Warning: ")
