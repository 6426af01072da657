import os
import sys

import psutil
import pytest

from napari_tta.batch.executors.cluster import local_cluster
from napari_tta.errors import TTAError
from tests.batch.studies import CONTINUAL, masks, run, save_photos, summary
from tests.command import napari_tta

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2, "cpu") as executor:
        yield executor


def test_a_local_cluster_is_two_processes_that_listen_on_loopback_only(cluster):
    workers = set(cluster.client.run(os.getpid).values())
    connections = [one for pid in (os.getpid(), *workers) for one in psutil.Process(pid).net_connections()]
    assert len(workers - {os.getpid()}) == 2
    assert {one.laddr.ip for one in connections if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_masks_are_the_same_however_they_are_spread(cluster, checkpoint, photos, tmp_path):
    (photos / "broken.png").write_text("x")
    run(checkpoint, photos, tmp_path / "here", method="tegda")
    options = "--model", checkpoint, "--trust", "--method", "tegda", "--out", tmp_path / "spread"

    result = napari_tta("adapt", photos, *options, "--scheduler", cluster.client.scheduler.address)

    assert (result.code, result.err.splitlines()[-1]) == (1, "Done: 4 adapted, 1 failed.")
    assert masks(tmp_path / "spread") == masks(tmp_path / "here")


def test_a_workers_refusal_reaches_the_user(cluster, photos, tmp_path):
    with pytest.raises(TTAError, match=r"absent\.pt is not a file"):
        run(tmp_path / "absent.pt", photos, tmp_path / "out", executor=cluster)


@pytest.mark.skipif(sys.platform == "win32", reason="There is no SIGKILL")
def test_streams_end_the_same_when_a_worker_is_killed_midway(cluster, checkpoint, tmp_path):
    folders = [save_photos(tmp_path / "first", 4), save_photos(tmp_path / "second", 4, first=4)]
    killed, code = tmp_path / "killed", tmp_path / "scaling.py"
    # The first worker to see its third image is killed, in the middle of its stream.
    code.write_text(
        "import os, signal\n"
        "from itertools import count\n"
        "calls = count(1)\n"
        "def scale(image):\n"
        f"    if next(calls) == 3 and os.getpid() != {os.getpid()} and not os.path.exists({str(killed)!r}):\n"
        f"        open({str(killed)!r}, 'w').close()\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    return image / 255\n"
    )
    choices = CONTINUAL | {"card": {"preprocess": f"{code}:scale"}}
    run(checkpoint, folders, tmp_path / "here", **choices)

    rows = run(checkpoint, folders, tmp_path / "spread", executor=cluster, **choices)

    assert killed.exists()
    assert masks(tmp_path / "spread") == masks(tmp_path / "here")
    assert [row["status"] for row in summary(tmp_path / "spread")] == ["ok"] * len(rows) == ["ok"] * 8
