"""Time the studio from a slider's move to the redrawn map and forecast.

    python benchmarks/studio.py [--quick]

It prints the CPU time of each computation, and then the elapsed time in headless Chromium, which
needs a quiet machine. `--quick` omits the browser.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from traitmap.server.studio.worker import run_operation

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples" / "exercise-program.toml"
BURDENS = [tenths / 10 for tenths in range(10, 40, 3)]

# Resolves with the milliseconds until the frame after each element's first redraw.
MOVE_SLIDER = """(slider, value) => {
    const start = performance.now();
    const waitForRedraw = (selector) => new Promise((resolve) => {
        new MutationObserver((_, observer) => {
            observer.disconnect();
            requestAnimationFrame(() => resolve(performance.now() - start));
        }).observe(document.querySelector(selector), { childList: true });
    });
    const times = Promise.all(["#map", "#forecast-headline"].map(waitForRedraw));
    slider.value = value;
    for (const type of ["input", "change"]) slider.dispatchEvent(new Event(type));
    return times;
}"""


def print_times(label, times_ms):
    print(f"{label:44} median {statistics.median(times_ms):4.0f} ms, max {max(times_ms):4.0f} ms")


def measure_operations():
    text, ranges = EXAMPLE.read_text(), {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    shared = {"axes": [(name, *x) for name, x in ranges.items()], "people": {"ranges": ranges}}
    cases = {
        "draft map": ("map", {"is_draft": True}),
        "draft map of an outcome": ("map", {"is_draft": True, "outcome": "dropped_out"}),
        "final map": ("map", {}),
        "timeline": ("timeline", {"point": (0.9, 0.8)}),
        "forecast": ("forecast", {}),
        "forecast with a pinned design": ("forecast", {"pinned": {"text": text}}),
    }
    for label, (operation, fields) in cases.items():
        times_ms = []
        for burden in [2.5, *BURDENS]:
            query = {"design": {"text": text, "values": {"burden": burden}}, **shared, **fields}
            start_time = time.process_time()
            status, content = run_operation(operation, json.dumps(query), Path())
            times_ms.append(1000 * (time.process_time() - start_time))
            assert status == 200, content
        print_times(f"CPU, {label}", times_ms[1:])


def measure_page():
    sys.path.insert(0, str(ROOT))
    from tests.server.studio.launcher import start_studio

    with (
        tempfile.TemporaryDirectory() as directory,
        start_studio(directory, str(EXAMPLE)) as studio,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(180_000)
        page.goto(studio.link)
        times_ms = []
        for burden in BURDENS:
            page.locator("[aria-busy=true]").first.wait_for(state="detached")
            times_ms.append(page.get_by_role("slider", name="Burden").evaluate(MOVE_SLIDER, burden))
    for label, values in zip(["map", "forecast"], zip(*times_ms, strict=True), strict=True):
        print_times(f"Elapsed, slider to {label}", values)


if __name__ == "__main__":
    measure_operations()
    if "--quick" not in sys.argv:
        measure_page()
