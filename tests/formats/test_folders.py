import pytest

from autoprotocol import InputError
from autoprotocol.formats.folders import staged


def write(folder, text, force=False, during=lambda: None):
    with staged(folder, ["a"], force) as stage:
        (stage / "a").write_text(text)
        during()


def fail():
    raise KeyboardInterrupt


def test_only_force_overwrites_and_other_files_stay(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "old")
    with pytest.raises(InputError, match="--force"):
        write(tmp_path, "new")
    assert (tmp_path / "a").read_text() == "old"
    write(tmp_path, "new", force=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a": "new",
        "notes": "mine",
    }


def test_an_interruption_leaves_things_as_they_were(tmp_path):
    write(tmp_path, "old")
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            write(folder, "new", force=True, during=fail)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_two_jobs_with_one_folder_lose_neither_result(tmp_path):
    with pytest.raises(InputError, match="this result is in"):
        write(tmp_path, "slow", during=lambda: write(tmp_path, "quick"))
    assert {path.read_text() for path in tmp_path.rglob("a")} == {"slow", "quick"}


def test_force_replaces_no_folder(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(InputError, match="not a file"):
        write(tmp_path, "", force=True, during=fail)


def test_an_unwritable_folder_is_found_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write there"):
        write(tmp_path / "file" / "run", "", during=fail)
