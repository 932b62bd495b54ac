"""Run the tutorial notebook in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIAL = Path(__file__).parent.parent / "examples" / "tutorial.ipynb"
PROGRESS_SOURCE = """
from traitmap import progress

progress._DISPLAY_DELAY_SECONDS = -1
with progress.track_progress("<Fitting>", 4) as advance_progress:
    advance_progress()
"""


class RecordingClient(NotebookClient):
    """A client that keeps the HTML of every display update, which a later update overwrites."""

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "update_display_data":
            cell.metadata.setdefault("updates", []).append(message["content"]["data"]["text/html"])
        return super().process_message(message, cell, cell_index)


@pytest.fixture(scope="module")
def code_cells(tmp_path_factory):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(PROGRESS_SOURCE))
    resources = {"metadata": {"path": tmp_path_factory.mktemp("notebook")}}
    RecordingClient(notebook, timeout=600, resources=resources).execute()
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_every_cell_shows_html_or_a_figure_and_prints_nothing(code_cells):
    for cell in code_cells[:-1]:
        expected_type = "image/png" if "tm.plot" in cell.source else "text/html"
        assert expected_type in cell.outputs[-1].data
        assert [output for output in cell.outputs if output.output_type == "stream"] == []


def test_progress_is_shown_and_then_removed(code_cells):
    expected = '<label>&lt;Fitting&gt; <progress value="1.0" max="4"></progress></label>'
    assert code_cells[-1].metadata.updates == [expected, ""]
