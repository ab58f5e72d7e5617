from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
NOTEBOOKS = [path for path in NOTEBOOKS if path.stem != "extending"]  # test_extending.py runs it


def figures(notebook):
    outputs = (x for cell in notebook.cells for x in cell.get("outputs", []))
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.filterwarnings("ignore")  # of the kernel's plumbing
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_at_reduced_size_and_is_stored_with_its_figures(
    path, tmp_path, monkeypatch
):
    monkeypatch.setenv("AUTOPROTOCOL_QUICK", "1")
    notebook = nbformat.read(path, 4)
    stored = figures(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == stored > 0
