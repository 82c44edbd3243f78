"""The pieces of HTML that results are made of. Each function escapes the text that it is given."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from html import escape

from ..data.writing import kept_as_text
from ..space.changes import runs
from .sentence_map import Point

Row = Sequence[str | float]


def heading(model_name: str, unit: str) -> str:
    title = f"{unit.title()}s as points in a smooth space"
    return f'<h1>{title}</h1><p class="vae-note">Model: <b>{escape(model_name)}</b></p>'


def error(message: str) -> str:
    return f'<p class="vae-error" role="alert">{escape(message)}</p>'


def note(message: str) -> str:
    return f'<p class="vae-note">{escape(message)}</p>'


def changed(source: str, written: str) -> str:
    """`written`, with the words that `source` lacks marked."""
    return "".join(f"<mark>{escape(text)}</mark>" if is_new else escape(text) for text, is_new in runs(source, written))


def listing(pairs: Iterable[tuple[str, str]], current: int | None = None) -> str:
    """An item for each source and what was written from it."""
    items = "".join(
        f'<li dir="auto" aria-current="{str(row == current).lower()}">{changed(*pair)}</li>'
        for row, pair in enumerate(pairs)
    )
    return f'<ol class="vae-lines">{items}</ol>' if items else ""


def position(source: str, written: str) -> str:
    return f'{note("At that position")}<p class="vae-here" dir="auto">{changed(source, written)}</p>'


def table(header: Sequence[str], rows: Iterable[Iterable[tuple[str, str]]]) -> str:
    """Each cell is a source and what was written from it."""
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in header)
    body = "".join("<tr>" + "".join(f'<td dir="auto">{changed(*cell)}</td>' for cell in row) + "</tr>" for row in rows)
    return (
        f'<div class="vae-table" tabindex="0"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def plot(points: list[Point]) -> str:
    """Numbered points, so that no label can cover another, and a list that says the same in words."""
    markers, items = [], []
    for row, point in enumerate(points):
        sentence, nearest = escape(point["sentence"]), point["nearest"]
        markers.append(
            f'<button data-row="{row}" data-nearest="{" ".join(map(str, nearest))}" title="{sentence}" '
            f'aria-label="{row + 1}: {sentence}" style="left: {point["x"]:.2%}; bottom: {point["y"]:.2%}">'
            f"{row + 1}</button>"
        )
        near = ", ".join(f"{other + 1} ({cosine:.2f})" for other, cosine in zip(nearest, point["cosines"], strict=True))
        items.append(f'<li data-row="{row}"><bdi>{sentence}</bdi> <small>nearest: {near}</small></li>')
    label = f"A map of {len(points)} numbered points. The list after it gives each one's text and nearest neighbours."
    return (
        f'<div class="vae-map"><div><div class="vae-frame" role="group" aria-label="{label}">'
        f'<div class="vae-points">{"".join(markers)}</div></div>'
        '<div class="vae-readout" aria-live="polite">Point at a number, or tap it.</div></div>'
        f'<ol class="vae-legend">{"".join(items)}</ol></div>'
    )


def result(name: str, body: str, text: str, header: Row, rows: Iterable[Row]) -> str:
    """`body`, which is HTML, with buttons that copy `text` and download the table.

    The browser makes the file, so the server never holds or serves one.
    """
    return (
        f'<section class="vae-result" aria-label="Result">{body}<div class="vae-tools">'
        f'<button data-copy="{escape(text)}">Copy</button>'
        f'<button data-csv="{escape(as_csv([header, *rows]))}" data-name="{name}.csv">Download CSV</button>'
        "</div></section>"
    )


def while_asked(values: Row, body: str) -> str:
    """`body`, which is HTML, hidden whenever the controls in its tab's `vae-asks` rows hold other `values`."""
    return f'<div data-asked="{escape(json.dumps(values))}">{body}</div>'


def as_csv(rows: Iterable[Row]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return file.getvalue()


def _inert(cell: str | float) -> str | float:
    return kept_as_text(cell) if isinstance(cell, str) else cell
