"""The summary as a Markdown table."""

import re
from collections.abc import Sequence

from napari_tta.evaluation.regions import MEAN
from napari_tta.evaluation.report.summary import Row, Sample
from napari_tta.evaluation.scores import METRICS

# An underscore within a word means nothing to Markdown.
_MARKUP = re.compile(r"[\\`*|<>\[\]&~$#]|(?<![^\W_])_|_(?![^\W_])")


def titles(unit: str) -> dict[str, str]:
    return METRICS | {"hd95": f"HD95 ({unit or 'no unit'})"}


def as_markdown(rows: Sequence[Row], unit: str, notes: Sequence[str]) -> str:
    columns = {"Method": [row.method for row in rows], "Region": [row.region for row in rows]}
    for metric, title in titles(unit).items():
        columns[title] = [_cell(row.samples[metric]) for row in rows]
    columns["Seconds"] = ["" if row.seconds is None else f"{row.seconds:.2f}" for row in rows]
    padded = []
    for title, cells in columns.items():
        if any(cells):
            texts = [_as_text(text) for text in (title, *cells)]
            width = max(map(len, texts))
            padded.append([text.ljust(width) for text in (texts[0], "-" * width, *texts[1:])])
    table = [f"| {' | '.join(line)} |" for line in zip(*padded, strict=True)]
    return "\n".join([*table, "", *(f"- {_as_text(note)}" for note in (*_legend(rows), *notes)), ""])


def _cell(sample: Sample) -> str:
    spread = "" if sample.deviation is None else f" ± {sample.deviation:.2f}"
    return f"{sample.mean:.2f}{spread}" + ("" if sample.p is None else f" (p={sample.p:.2g})")


def _legend(rows: Sequence[Row]) -> list[str]:
    files = rows[0].files
    legend = [f"Mean ± standard deviation over {files} files." if files > 1 else "One file."]
    if rows[-1].method != rows[0].method:
        legend.append(f"p: a two-sided paired t-test against {rows[0].method}, where the differences vary.")
    return legend + [
        f"{f'{row.method}, region' if row.method else 'Region'} {row.region}: in {row.one_empty} of {files} files "
        "only one of the two masks holds it, and HD95 counts the image's diagonal."
        for row in rows
        if row.one_empty and row.region != MEAN
    ]


def _as_text(text: str) -> str:
    """A file name such as "a|b*.png" must not become markup."""
    printable = text.encode(errors="backslashreplace").decode()
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable.splitlines()))
