"""Run the command line in this process, since importing torch again would take seconds."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from napari_tta.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def napari_tta(*arguments):
    out, err, argv = io.StringIO(), io.StringIO(), ["napari-tta", *map(str, arguments)]
    with patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exit:
        main()
    return Result(exit.value.code, out.getvalue(), err.getvalue())
