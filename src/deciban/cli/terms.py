"""One term of `Model.summary` as a table: its counts, its curve or its words."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deciban.buffers import Floats
from deciban.cli.messages import amount
from deciban.cli.printing import LISTED, Cell, Screen, Table, bars, signed
from deciban.columns.features.kinds import Number
from deciban.errors import shortened
from deciban.families.descriptions import fraction, rows_in, worth_showing
from deciban.units import DECIBANS

_Item = TypeVar("_Item")
Term = dict[str, Any]

_BRIEF_VALUES = 16
_BRIEF_BINS = 12
_BRIEF_CELLS = 8
_BRIEF_POINTS = 9
_BRIEF_WORDS = 10
_FAVOURED = 3
_MOST_SIDE_BY_SIDE = 20
_MOST_CORRELATIONS = 7
_BAR = 21
_FULL_BAR = 5  # Decibans at least, so that a weak term looks weak.
_STATISTICS = ("mean", "deviation", "rate", "total")
_DAY = 86_400


class _Columns(NamedTuple):
    """Some columns of a table, each a list of cells."""

    layout: str = ""
    header: Sequence[str] = ()
    cells: Sequence[Sequence[Cell]] = ()


class TermPrinter:
    """Long tables are cut to their telling rows, unless `whole` is set."""

    def __init__(self, screen: Screen, summary: dict[str, Any], *, whole: bool) -> None:
        self._screen, self._whole, self._plain = screen, whole, summary["plain"]
        self._classes = [shortened(label, 30) for label in summary["classes"]]
        self._shares = np.array(summary["class_counts"]) / sum(summary["class_counts"])
        self._types = {column["name"]: column["type"] for column in summary["columns"]}

    def print(self, term: Term) -> None:
        if "words" in term:
            self._screen.heading(shortened(term["term"]), f"the most telling {term['view']}")
            self._words(term)
            return
        if "correlations" in term:
            self._correlations(term)
            return
        rows = term.get("table") or term.get("curve") or []
        shown, every = self._picked(term, rows), term.get("values", len(rows))
        remark = term["family"] + " and its correction" * ("corrected" in term)
        if len(term["columns"]) > 1:
            remark += ", the most telling cells"
        elif "edges" in term and len(shown) < every:
            remark += f", {every} bins averaged into {len(shown)}"
        elif "table" in term and len(shown) < every:
            remark += f", the {len(shown)} commonest and most telling of {every:,} values"
        if "length" in term:
            remark += f", a vector of {term['length']:,} numbers that speaks as a whole"
        self._screen.heading(shortened(term["term"]), remark)
        self._statistics(term)
        if shown:
            self._screen.table(*self._forms(term, shown))

    def _picked(self, term: Term, rows: list[Term]) -> list[Term]:
        if self._whole or len(rows) <= _BRIEF_CELLS:
            return rows
        if "curve" in term:
            return _spread(rows[2:-2] if "deviation" in term else rows, _BRIEF_POINTS)
        if "edges" in term:
            bins = len(term["edges"]) + 1
            return (
                rows
                if bins <= _BRIEF_VALUES
                else _coarser(rows[:bins], term["shown_edges"]) + rows[bins:]
            )
        counts, decibans = (
            np.array(list(map(rows_in, rows))),
            np.array([row["decibans"] for row in rows]),
        )
        if len(term["columns"]) == 1:
            return [rows[at] for at in worth_showing(counts, decibans.T, _BRIEF_VALUES)]
        merit = np.sqrt(counts) * np.ptp(decibans, axis=1)
        return [rows[at] for at in sorted(np.argsort(-merit, kind="stable")[:_BRIEF_CELLS])]

    def _forms(self, term: Term, rows: list[Term]) -> list[Table]:
        """The table in several forms, from the fullest to the narrowest."""
        classes, everyone = self._classes, range(len(self._classes))
        rows = [row | {"lift": self._lift(np.array(row["decibans"]))} for row in rows]
        values = _Columns("<", ["value"], [[shortened(row["value"]) for row in rows]])
        totals = _Columns()
        if "curve" not in term:
            totals = _Columns(">", ["rows"], [[amount(rows_in(row)) for row in rows]])
        favoured = _Columns("<", ["speaks most for (decibans)"], [list(map(self._favoured, rows))])
        if len(classes) > _MOST_SIDE_BY_SIDE:
            return [_joined(values, totals, favoured)]

        def per_class(title: str, cell: Callable[[Term, int], str]) -> _Columns:
            cells = [[cell(row, c) for row in rows] for c in everyone]
            return _Columns(">" * len(classes), [title.format(name) for name in classes], cells)

        drawn = _Columns()
        if len(classes) == 2:
            amounts = [_difference(*row["decibans"]) for row in rows]
            said = _Columns(">", [f"for {classes[1]}"], [list(map(signed, amounts))])
            drawn = _Columns("|", ["decibans"], [bars(amounts, _BAR, least=_FULL_BAR)])
        else:
            said = per_class("for {}", lambda row, c: signed(row["lift"][c]))
        forms = []
        if self._plain and "probabilities" in rows[0]:
            if "width" not in term["smoothing"]:
                worked = per_class("P(value | {})", lambda row, c: _worked(term, row, c))
                forms += [[worked, said]] * (len(classes) == 2) + [[worked]]
            brief = per_class(
                "{}: rows, P", lambda r, c: f"{amount(r['counts'][c])}  {r['probabilities'][c]:.3f}"
            )
            forms += [[brief, said]] * (len(classes) == 2) + [[brief]]
        elif "counts" in rows[0] and len(classes) == 2:
            forms.append([per_class("{}", lambda row, c: amount(row["counts"][c])), said, drawn])
        forms += [[totals, said, drawn], [totals, favoured]]
        return [_joined(values, *form) for form in forms]

    def _lift(self, decibans: Floats) -> Floats:
        """How much likelier a value makes each class: P(class | value) / P(class), in decibans."""
        usual = np.logaddexp.reduce(decibans / DECIBANS + np.log(self._shares)) * DECIBANS
        return decibans - usual if np.isfinite(usual) else np.zeros_like(decibans)

    def _favoured(self, row: Term) -> str:
        decibans = row["lift"]
        best = [c for c in np.argsort(-decibans, kind="stable")[:_FAVOURED] if decibans[c] >= 0.05]
        return ", ".join(f"{self._classes[c]} {signed(decibans[c])}" for c in best)

    def _statistics(self, term: Term) -> None:
        """Each class's parameters; of many classes, some from the lowest to the highest."""
        if not (names := [name for name in _STATISTICS if name in term]):
            return
        column = Number(term["term"], self._types[term["term"]] == "date")
        shown: Sequence[int] = range(len(self._classes))
        if len(shown) > (most := LISTED if self._whole else _BRIEF_POINTS):
            shown = _spread(np.argsort(term[names[0]], kind="stable").tolist(), most)

        def cell(name: str, value: float) -> str:
            is_span = column.is_date and name == "deviation"
            return f"{value / _DAY:.4g} days" if is_span else column.shown(value, 4)

        rows = [[self._classes[c], *(cell(name, term[name][c]) for name in names)] for c in shown]
        title = "class" if len(shown) == len(self._classes) else f"{len(shown)} of the classes"
        self._screen.table(Table("<" + ">" * len(names), [title, *names], rows))

    def _correlations(self, term: Term) -> None:
        shown = self._classes if len(self._classes) <= _MOST_CORRELATIONS else []
        self._screen.heading(shortened(term["term"]), "multivariate, the strongest correlations")
        rows = [
            [
                " & ".join(shortened(name, 30) for name in pair["columns"]),
                *(f"{r:+.2f}" for r in [pair["pooled"], *pair["by_class"][: len(shown)]]),
            ]
            for pair in term["correlations"][: None if self._whole else _BRIEF_CELLS]
        ]
        if rows:
            self._screen.table(
                Table("<>" + ">" * len(shown), ["columns", "within classes", *shown], rows),
                Table("<>", ["columns", "within classes"], [row[:2] for row in rows]),
            )

    def _words(self, term: Term) -> None:
        most = None if self._whole else _BRIEF_WORDS
        rows = [
            (name, ", ".join([shortened(w["word"], 30) for w in words if w["decibans"] > 0][:most]))
            for name, words in zip(self._classes, term["words"], strict=True)
        ]
        shown = rows if self._whole else rows[:LISTED]
        self._screen.table(Table("|<", (), shown))
        self._screen.more(len(rows) - len(shown), "classes; --column shows all")


def _joined(*parts: _Columns) -> Table:
    return Table(
        "".join(part.layout for part in parts),
        [title for part in parts for title in part.header],
        list(zip(*(cells for part in parts for cells in part.cells), strict=True)),
    )


def _spread(items: list[_Item], most: int) -> list[_Item]:
    """At most so many items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(at)] for at in places]


def _coarser(bins: list[Term], edges: list[list[str]]) -> list[Term]:
    """Runs of neighbouring bins as one, with the mean evidence of their rows."""
    tops, bottoms = zip(*edges, strict=True)
    runs = []
    for run in np.array_split(np.arange(len(bins)), _BRIEF_BINS):
        first, last = run[0], run[-1]
        value = bins[first]["value"]
        if last == len(bins) - 1:
            value = f"over {tops[first - 1]}"
        elif first < last:
            value = f"{bottoms[first - 1] if first else 'up'} to {tops[last]}"
        shares = np.array([rows_in(bins[at]) for at in run])
        decibans = np.average([bins[at]["decibans"] for at in run], 0, shares + 1e-9)
        runs.append({"value": value, "rows": shares.sum(), "decibans": decibans.tolist()})
        if "counts" in bins[first]:
            runs[-1]["counts"] = np.sum([bins[at]["counts"] for at in run], 0).tolist()
    return runs


def _difference(first: float, second: float) -> float:
    return 0.0 if first == second else second - first  # Both may be ruled out.


def _worked(term: Term, row: Term, c: int) -> str:
    parts = row["counts"][c], term["present"][c], term["smoothing"]["alpha"], term["values"]
    return f"{fraction(*parts)} = {row['probabilities'][c]:.3f}"
