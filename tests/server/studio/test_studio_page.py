"""The studio, end to end in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import traitmap as tm
from tests.server.studio.launcher import start_studio
from traitmap.server.studio.documents import open_example
from traitmap.views.behavior_map import assign_behavior_colors
from traitmap.views.style import lighten_color

TEXT = open_example("exercise")["text"]
DEFAULT_RANGES = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
TIMEOUT_MS = 120_000  # The first computation may compile kernels.


@pytest.fixture
def page(browser, studio):
    problems = []
    expect.set_options(timeout=TIMEOUT_MS)
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: studio.origin in r.url or problems.append(r.url))
        page.goto(studio.link)
        wait_for_results(page)
        yield page
    expect.set_options(timeout=None)
    assert problems == []


def wait_for_results(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def click_button(page, name, scope="body"):
    page.locator(scope).get_by_role("button", name=name, exact=True).click()


def open_report(page, button_name, expected_file_name, directory):
    with page.expect_download() as download:
        click_button(page, button_name)
    assert download.value.suggested_filename == expected_file_name
    download.value.save_as(path := directory / expected_file_name)
    report = page.context.new_page()
    report.goto(path.as_uri())
    assert report.evaluate("document.images[0].naturalWidth") > 0
    return report


def expect_dropout(page, population=DEFAULT_RANGES, **settings):
    endings = tm.forecast_outcomes("exercise", population, **settings).variants[0].endings
    expect(page.locator(".headline strong")).to_have_text(f"{endings['dropped_out']:.0%}")


def test_compare_two_designs_and_download_the_report(page, tmp_path):
    expect_dropout(page)
    expect(page.locator("#map-legend")).to_contain_text("Drops out")
    click_button(page, "Pin this design")
    expect(page.locator("#pin-summary")).to_contain_text("Pinned.")
    forecasts = []
    page.on("request", lambda request: "forecast" in request.url and forecasts.append(request))
    page.get_by_role("slider", name="Burden").evaluate("""slider => {
        for (let tenths = 45; tenths >= 15; tenths--) {
            slider.value = tenths / 10;
            slider.dispatchEvent(new Event("input"));
        }
        slider.dispatchEvent(new Event("change"));
    }""")
    expect_dropout(page, burden=1.5)
    assert len(forecasts) <= 2  # Those of the 30 stale values were dropped.
    expect(page.locator("#forecast-headline")).to_contain_text("fewer in every 100")
    expect(page.locator("#pin-summary")).to_contain_text("burden from 2.5 to 1.5")
    expect(page.locator("#map .pinned-boundary").first).to_be_attached()
    report = open_report(page, "Download report", "exercise-forecast.html", tmp_path)
    forecast = tm.forecast_outcomes("exercise", DEFAULT_RANGES, vary={"burden": [2.5, 1.5]})
    for variant in forecast.variants:
        expect(report.locator("main")).to_contain_text(f"{variant.endings['dropped_out']:.1%}")
    expect(report.locator(".answer")).to_contain_text("burden=1.5")
    click_button(page, "Back to pinned")
    expect_dropout(page)


def test_load_users_and_find_their_nudge(page, tmp_path):
    (path := tmp_path / "users.csv").write_text("Discount;Confidence\n0,7;0,8\n0,95;0,9\n0,8;0,6\n")
    page.get_by_role("tab", name="Users").click()
    page.set_input_files("#population-file", path)
    expect(page.locator("#map .users circle")).to_have_count(3)
    expect_dropout(page, path)
    click_button(page, "Find the best nudge")
    expect(page.locator("#nudge-result")).to_contain_text("Raise patience by 0.1")
    report = open_report(page, "Nudge report", "exercise-nudge.html", tmp_path)
    expect(report.locator(".answer")).to_contain_text("patience (discount)")


def test_the_map_report_keeps_the_colors_and_draws_a_dropout_in_its_week(page, tmp_path):
    swatches = page.locator("#map-legend span").evaluate_all(
        "items => items.map(item => [item.textContent, item.firstChild.style.background])"
    )
    behavior_map = tm.behavior_map("exercise")
    colors = assign_behavior_colors(behavior_map)
    assert len(swatches) == 3
    for label, color in swatches:
        expected = [255 * x for x in lighten_color(colors[label.lower().replace(" ", "_")])]
        assert list(map(int, re.findall(r"\d+", color))) == pytest.approx(expected, abs=1)
    report = open_report(page, "Map report", "exercise-map.html", tmp_path)
    widths = {}
    for region in behavior_map.regions:
        report.evaluate("point => showUser(...point)", [(x - 0.4) / 0.59 for x in region.point])
        points = report.get_attribute("#path", "points").split()
        positions = [float(point.split(",")[0]) for point in points]
        widths[report.inner_text("#ending")] = max(positions) - positions[0]
    assert len(behavior_map.paths["drops_out"].actions) == 2  # It quits in week 2 of 12.
    assert widths["ends in dropped_out"] == pytest.approx(widths["ends in completed"] / 11, 0.01)


def test_keyboard_and_pointer_select_people_and_axes(page):
    page.locator("#map").focus()
    for key in ["Shift+ArrowRight", "Shift+ArrowUp"] * 3:
        page.keyboard.press(key)
    expect(page.locator("#timeline h3")).to_contain_text("patience 0.99 and confidence 0.99")
    expect(page.locator("#timeline .action").first).to_have_text("exercise")
    page.locator("#map").hover(position={"x": 1, "y": 1})
    expect(page.locator("#timeline h3")).to_contain_text("patience 0.4 and confidence 0.99")
    click_button(page, "Change the axes")
    page.get_by_label("Up", exact=True).select_option("burden")
    page.select_option("#map-mode", "dropped_out")
    expect(page.locator("#map .axis-title")).to_have_text(["Patience", "Burden"])
    expect(page.locator("#map image")).to_be_visible()
    page.get_by_role("tab", name="Numbers").press("ArrowRight")
    page.get_by_role("slider", name="Patience, lowest").press("ArrowRight")
    expect(page.get_by_role("spinbutton", name="Patience, lowest")).to_have_value("0.41")


def test_an_error_shows_at_its_line_and_text_stays_text(page):
    page.get_by_role("tab", name="Rules").click()
    editor = page.get_by_role("textbox", name="Rules of the task")
    editor.press("Control+a")
    page.keyboard.insert_text(TEXT.replace("wellbeing * habit", "welbeing * habit"))
    expect(page.locator("#design-errors")).to_contain_text("Line 22")
    expect(page.locator(".cm-lintRange-error").first).to_contain_text("reward")
    page.reload()
    expect(page.locator("#design-errors")).to_contain_text("Line 22")
    expect(page.locator("#no-design")).to_be_visible()
    editor.press("Control+a")
    page.keyboard.insert_text(TEXT.replace("coasts", '"<b id=bold>coasts</b>"'))
    expect(page.locator("#map-legend")).to_contain_text("<b id=bold>")
    assert page.locator("#bold").count() == 0


def test_work_survives_a_reload_and_a_changed_file_is_kept(page, studio):
    path = studio.directory / "mine.toml"
    page.get_by_role("slider", name="Burden").fill("1.5")
    page.reload()
    expect(page.get_by_role("slider", name="Burden")).to_have_value("1.5")
    assert list(studio.directory.iterdir()) == []
    page.keyboard.press("Control+s")
    page.get_by_label("File name").fill("mine")
    page.keyboard.press("Enter")
    expect(page.locator("#save-status")).to_have_text("Saved")
    assert path.read_text() == TEXT.replace("burden = 2.5", "burden = 1.5")

    path.write_text("# Edited elsewhere.")
    page.get_by_role("slider", name="Burden").fill("2")
    click_button(page, "Save", "header")
    expect(page.locator("#question-heading")).to_have_text("mine.toml has changed on disk")
    page.keyboard.press("Escape")
    click_button(page, "Save", "header")
    expect(page.locator("#question-dialog")).to_be_visible()
    assert path.read_text() == "# Edited elsewhere."
    click_button(page, "Replace it")
    expect(page.locator("#save-status")).to_have_text("Saved")
    assert tm.load_world(path).parameters["burden"] == 2


def test_a_draft_survives_a_restart_and_can_be_discarded(browser, tmp_path):
    (path := tmp_path / "mine.toml").write_text(TEXT)
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        with start_studio(tmp_path, "mine.toml") as first_studio, context.new_page() as page:
            page.goto(first_studio.link)
            page.get_by_role("slider", name="Burden").fill("1.5")
        path.write_text(TEXT.replace("burden = 2.5", "burden = 3"))
        port = first_studio.origin.rpartition(":")[2]
        with start_studio(tmp_path, "mine.toml", port=port) as studio, context.new_page() as page:
            page.goto(studio.link)
            slider = page.get_by_role("slider", name="Burden")
            assert slider.input_value() == "1.5"
            click_button(page, "Save", "header")
            click_button(page, "Cancel", "#question-dialog")  # The file has changed on disk.
            click_button(page, "Discard them…")
            click_button(page, "Discard changes")
            expect(slider).to_have_value("3", timeout=TIMEOUT_MS)
            expect(page.locator("#draft-notice")).to_be_hidden()
    assert tm.load_world(path).parameters["burden"] == 3


def test_open_another_program_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("slider", name="Burden").fill("1.5")
    click_button(page, "Open…")
    page.locator("#programs").get_by_role("button", name="Smoking").click()
    click_button(page, "Discard changes")
    expect(page.locator("#compact-headline")).to_contain_text("Still smoking")
    for name in ("Numbers", "Users", "Rules"):
        page.get_by_role("tab", name=name).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_cancel_a_long_computation_and_continue(page):
    weeks = page.get_by_role("spinbutton", name="Weeks")
    weeks.fill("20000")
    weeks.press("Enter")
    click_button(page, "Cancel", "#activity")
    expect(page.locator("#activity")).to_contain_text("Canceled")
    weeks.fill("6")
    weeks.press("Enter")
    expect_dropout(page, weeks=6)
    expect(page.locator("#activity")).to_be_hidden()
