from typing import Annotated, Any

from deciban.cli import flags
from deciban.cli.flags import Repeated, option
from deciban.cli.messages import print_json
from deciban.cli.outline import print_outline
from deciban.cli.printing import LISTED, Screen, Table, bars, short
from deciban.cli.progress import progress
from deciban.cli.terms import Term, TermPrinter, family_of, smoothing_of
from deciban.cli.values import at_least
from deciban.errors import note
from deciban.model.model import load
from deciban.model.names import every_named

EXAMPLES = """
deciban show tennis.model
deciban show churn.model --column age
"""

_BAR = 10


def command(
    path: flags.ModelPath,
    top: Annotated[
        int, option("--top K", "Give the tables of the K strongest terms; 10 by default.")
    ] = 10,
    columns: Annotated[
        Repeated, option("--column COLUMN", "Only this column's terms, in full. Repeatable.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show what a model has learned.

    Terms are ranked by their evidence: how many decibans they tell of the class in an average row.
    Ten decibans make the odds ten times as great.
    """
    at_least("--top", top, 0)
    with progress("Reading"):
        summary = load(path).summary()
    if columns:
        wanted = set(every_named(columns, [column["name"] for column in summary["columns"]]))
        summary["terms"] = [term for term in summary["terms"] if wanted & set(term["columns"])]
    if as_json:
        print_json(summary)
        return
    for warning in summary["warnings"]:
        note(warning)
    screen, terms = Screen(), summary["terms"]
    if not columns:
        print_outline(screen, summary)
    alone = [term for term in terms if len(term["columns"]) == 1]
    together = [term for term in terms if len(term["columns"]) > 1]
    _print_ranking(screen, "Columns by evidence", alone, max(top, LISTED))
    _print_ranking(screen, "Columns together", together, top)

    tables = _worth_a_table(alone)
    shown = tables if columns else tables[:top]
    for term in shown:
        TermPrinter(screen, summary, whole=bool(columns)).print(term)
    for term in together[: top if columns else min(top, 3)]:
        TermPrinter(screen, summary, whole=False).print(term)
    if len(shown) < len(tables):
        screen.line()
        screen.more(len(tables) - len(shown), "tables; see --top K and --column COLUMN")


def _print_ranking(screen: Screen, title: str, terms: list[Term], most: int) -> None:
    if not (shown := terms[:most]):
        return
    drawn = bars((term["evidence"] for term in shown), _BAR, both_ways=False)
    rows: list[list[Any]] = [
        [
            short(term["term"]),
            family_of(term),
            smoothing_of(term),
            f"{term['weight']:.3g}" if term["weight"] >= 0.001 else "0",
            f"{term['evidence']:.2f}",
            bar,
        ]
        for term, bar in zip(shown, drawn, strict=True)
    ]
    header = ["term", "family", "smoothing", "weight", "decibans", ""]
    screen.heading(title)
    screen.table(
        Table("|||>>|", header, rows),
        Table("<<<>>", header[:-1], [row[:-1] for row in rows]),
    )
    screen.more(len(terms) - len(shown), "terms; see --top K")


def _worth_a_table(terms: list[Term]) -> list[Term]:
    """A text's terms share their counts, and pieces of words tell a reader less than words do."""
    with_words = {term["term"] for term in terms if term.get("view") == "words"}
    found: dict[tuple[str, str], Term] = {}
    for term in terms:
        view = term.get("view") or term["family"]
        if not (view.startswith("character") and term["term"] in with_words):
            found.setdefault((term["term"], view), term)
    return list(found.values())
