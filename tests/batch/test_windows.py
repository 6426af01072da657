"""What Windows does to a study's files, imitated."""

import os
import stat
from pathlib import Path

import pytest

from napari_tta.io.atomic import atomically
from tests.batch.studies import masks, run, save_model, save_photos, summary


def test_a_summary_that_is_open_in_excel_does_not_end_the_study(vessel_net, tmp_path, monkeypatch):
    def replace(source, target, plain=Path.replace):
        if target.name == "summary.csv":
            raise PermissionError(13, "Access is denied")
        return plain(source, target)

    model, out = save_model(vessel_net, tmp_path), tmp_path / "out"
    run(model, [save_photos(tmp_path / "in", 1)], out)
    with monkeypatch.context() as locked:
        locked.setattr(Path, "replace", replace)
        run(model, [save_photos(tmp_path / "in", 3)], out)
    (meanwhile,) = out.glob("summary_*.csv")
    assert (len(masks(out)), len(summary(out)), len(meanwhile.read_text().splitlines())) == (3, 1, 4)
    run(model, [tmp_path / "in"], out)
    assert len(summary(out)) == 3


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_file_is_written_in_a_folder_with_the_usual_rights(tmp_path):
    """On Windows, a file inherits its folder's and keeps them when it is moved."""
    (tmp_path / "usual").mkdir()
    with atomically(tmp_path / "mask.png") as partial:
        partial.touch()
        assert stat.S_IMODE(partial.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "usual").stat().st_mode)
