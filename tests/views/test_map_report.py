import pandas as pd
import pytest

import traitmap as tm
from traitmap.worlds import world_from_transitions

SPECIAL_NAMES = ["<b>x</b>", "=1+1", "$5 or $10", "</script><script>document.title='ran'</script>"]


@pytest.fixture(scope="module")
def special_map():
    transitions = [
        (SPECIAL_NAMES[0], SPECIAL_NAMES[1], [(SPECIAL_NAMES[2], 1, "discount")]),
        (SPECIAL_NAMES[0], SPECIAL_NAMES[2], [(SPECIAL_NAMES[3], 1, "confidence")]),
    ]
    world = world_from_transitions(
        transitions, start=SPECIAL_NAMES[0], terminal=SPECIAL_NAMES[2:], name=SPECIAL_NAMES[3]
    )
    return tm.behavior_map(world)


def open_page(browser, path, width):
    page, errors = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or errors.append(sent))
    page.goto(path.as_uri())
    assert errors == []
    return page


@pytest.mark.parametrize("width", [1200, 380])
def test_pointing_shows_that_users_path(browser, ankle_file, tmp_path, width):
    page = open_page(browser, tm.report(tm.behavior_map(ankle_file), tmp_path / "map.html"), width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    box, observed = page.locator("#map-layer").bounding_box(), set()
    for x, y in [(0.25, 0.15), (0.25, 0.65), (0.9, 0.4)]:
        page.hover("#map-layer", position={"x": x * box["width"], "y": y * box["height"]})
        traits = dict(part.split() for part in page.inner_text("#traits").split(", "))
        plan = tm.solve(ankle_file, **traits)
        assert page.inner_text("#behavior") == plan.behavior
        assert page.inner_text("#states") == " > ".join(plan.path.states)
        observed.add((plan.behavior, page.get_attribute("#path", "points")))
    assert len(observed) == 3


def test_names_stay_text_on_the_page(browser, special_map, tmp_path):
    page = open_page(browser, tm.report(special_map, tmp_path / "odd.html"), 1200)
    assert page.title().endswith(SPECIAL_NAMES[3])
    assert all(name in page.text_content("main") for name in SPECIAL_NAMES)
    assert page.locator("b").count() == 0


def test_names_stay_text_in_figures_and_tables(special_map, tmp_path):
    tm.views.write_folder(special_map, tmp_path)
    assert "$5 or $10" in (tmp_path / "map.svg").read_text(encoding="utf-8")
    assert not pd.read_csv(tmp_path / "transitions.csv")["action"][0].startswith("=")


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_figure_formats(special_map, tmp_path, suffix, start):
    tm.plot(special_map, tmp_path / f"map.{suffix}")
    assert (tmp_path / f"map.{suffix}").read_bytes().startswith(start)


def test_the_drawn_colors_are_the_behaviors(ankle_file):
    behavior_map = tm.behavior_map(ankle_file)
    patches = tm.plot(behavior_map).axes[0].patches
    for patch, region in zip(patches, behavior_map.regions, strict=True):
        inside = [patch.get_path().contains_point(other.point) for other in behavior_map.regions]
        assert inside == [other is region for other in behavior_map.regions]
    assert len({patch.get_facecolor() for patch in patches}) == 3


def test_a_report_that_fails_midway_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    earlier = dict.fromkeys(["result.json", "transitions.csv", "world.png", "world.nc"], "earlier")
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    world = tm.load_world("chain")
    monkeypatch.setattr("traitmap.views.dispatch.render_report", raise_disk_full)
    with pytest.raises(tm.InputError, match="No space"):
        tm.views.write_folder(
            world, tmp_path, also=lambda directory: world.save(directory / "world.nc")
        )
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == earlier


def test_an_unknown_option_of_a_figure_is_named():
    with pytest.raises(tm.InputError, match=r"figure option.*colour"):
        tm.plot(tm.load_world("chain"), colour="red")


def test_a_report_never_replaces_a_table_of_the_user(tmp_path):
    content = "state,action,next_state,probability,notes\na,go,b,1,keep this\n"
    (table := tmp_path / "transitions.csv").write_text(content)
    with pytest.raises(tm.InputError, match=r"is an input|force"):
        tm.views.write_folder(tm.load_world(table), tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]
