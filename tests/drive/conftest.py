import pytest

import shieldcast


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def drive(tmp_path, write):
    """A drive of three rings, with one column that is not mapped."""
    first = write("first.csv", "Ring,Head vertical,DX\n1,5,0.5\n2,6,0.25\n3,7,1\n")
    shieldcast.import_files(tmp_path / "drive", first)
    return tmp_path / "drive"


@pytest.fixture
def contents():
    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: path.read_bytes() for path in files}

    return contents


@pytest.fixture
def edit(drive):
    def edit(old, new):
        text = (drive / "drive.toml").read_text(encoding="utf-8")
        assert old in text
        (drive / "drive.toml").write_text(text.replace(old, new), encoding="utf-8")

    return edit
