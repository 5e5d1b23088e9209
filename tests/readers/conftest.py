from itertools import count

import pytest

import shieldcast


@pytest.fixture
def load(tmp_path):
    """Import texts, files or frames into a fresh drive. Return its log, and its notes as text."""
    numbers = count()

    def load(*sources, encoding="utf-8", **options):
        folder = tmp_path / f"case{next(numbers)}"
        folder.mkdir()
        files = list(sources)
        for at, source in enumerate(sources):
            if isinstance(source, str | bytes):
                files[at] = folder / f"{'abcdef'[at]}.csv"
                files[at].write_bytes(source.encode(encoding) if type(source) is str else source)
        summary = shieldcast.import_files(folder / "drive", *files, **options)
        return shieldcast.export(folder / "drive"), "\n".join(summary.notes)

    return load
