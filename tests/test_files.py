import pytest

from plsdet_torch.data.folders import descendants, walk
from plsdet_torch.files import replacing
from tests.media import write_text


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_each_different_version_is_kept_and_announced(tmp_path, caplog):
    for text in "one", "two", "two", "three":
        with replacing(tmp_path / "a.csv", keep=True) as draft:
            draft.write_text(text)
    assert contents(tmp_path) == {
        "a.csv": "three",
        "a.csv.replaced-1": "one",
        "a.csv.replaced-2": "two",
    }
    assert "a.csv.replaced-2" in caplog.text


def test_a_failed_write_changes_nothing(tmp_path):
    path = write_text(tmp_path / ("a" * 251 + ".csv"), "whole")
    with pytest.raises(ZeroDivisionError), replacing(path, keep=True) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert contents(tmp_path) == {path.name: "whole"}


def test_links_are_followed_and_each_file_is_met_once(tmp_path):
    names = [f"{letter}/{letter}.txt" for letter in "abcdefghijkl"]
    for name in names:
        folder = write_text(tmp_path / "in" / name, "").parent
        for other in "abcdefghijkl":
            (folder / f"to-{other}").symlink_to(f"../{other}")
    write_text(tmp_path / "elsewhere/z.txt", "")
    (tmp_path / "in/up").symlink_to(tmp_path)
    for link in "y", "z":
        (tmp_path / "in" / link).symlink_to(tmp_path / "elsewhere")
    found = descendants(tmp_path / "in", {".txt"})
    assert [path.relative_to(tmp_path / "in").as_posix() for path in found] == [*names, "y/z.txt"]
    assert tmp_path / "in/z" in walk(tmp_path / "in")
