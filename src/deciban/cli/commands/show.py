from typing import Annotated

from deciban.cli import flags
from deciban.cli.flags import Repeated, option
from deciban.cli.messages import print_json
from deciban.cli.outline import print_outline
from deciban.cli.printing import LISTED, Cell, Screen, Table, bars
from deciban.cli.progress import progress
from deciban.cli.terms import Term, TermPrinter
from deciban.cli.values import at_least
from deciban.errors import note, shortened
from deciban.model.files import load
from deciban.names import every_named

EXAMPLES = """
deciban show tennis.model
deciban show churn.model --column age
"""

_BAR = 10
_JOINT_TABLES = 3


def command(
    path: flags.ModelPath,
    top: Annotated[
        int, option("--top K", "Give the tables of the K strongest terms; 10 by default.")
    ] = 10,
    columns: Annotated[
        Repeated, option("--column COLUMN", "Only this column's terms, in full. Repeatable.")
    ] = None,
    whole: Annotated[
        bool, option("--whole", "Give every value of every table; with --json, every cell.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Show what a model has learned.

    Terms are ranked by their evidence: how many decibans they tell of the class in a new row.
    Ten decibans make the odds ten times as great.
    """
    at_least("--top", top, 0)
    with progress("RowReader"):
        summary = load(path).summary(whole=whole)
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
    alone = _by_column(
        [term for term in terms if len(term["columns"]) == 1], summary["importances"]
    )
    together = [term for term in terms if len(term["columns"]) > 1]
    groups = [[term] for term in alone] if columns else _alike(alone)
    _print_ranking(
        screen,
        "Columns by evidence",
        groups,
        max(top, LISTED),
        summary["importances"] if together else {},
    )
    _print_ranking(screen, "Columns together", _alike(together), top, {})

    tables = _worth_a_table(alone)
    shown = tables if columns else tables[:top]
    for term in shown:
        TermPrinter(screen, summary, whole=whole or bool(columns)).print(term)
    for term, *_ in _alike(together)[: top if columns else min(top, _JOINT_TABLES)]:
        TermPrinter(screen, summary, whole=False).print(term)
    if len(shown) < len(tables):
        screen.line()
        screen.more(len(tables) - len(shown), "tables; see --top K and --column COLUMN")


def _by_column(terms: list[Term], importances: dict[str, float]) -> list[Term]:
    """The strongest column's terms first, and of a text's its words."""
    evidence: dict[str, float] = {}
    for term in terms:
        evidence[term["term"]] = evidence.get(term["term"], 0.0) + term["evidence"]
    return sorted(
        terms,
        key=lambda t: (
            -importances[t["columns"][0]],
            -evidence[t["term"]],
            t["term"],
            t.get("word_ngrams") != 1,
        ),
    )


def _alike(terms: list[Term]) -> list[list[Term]]:
    """A tuned view of a text is many terms over the same counts."""
    groups: dict[tuple[str, str], list[Term]] = {}
    for term in terms:
        groups.setdefault((term["term"], term.get("view") or term["family"]), []).append(term)
    return list(groups.values())


def _print_ranking(
    screen: Screen, title: str, groups: list[list[Term]], most: int, importances: dict[str, float]
) -> None:
    if not (shown := groups[:most]):
        return
    evidence = [sum(term["evidence"] for term in group) for group in shown]
    left = dict(importances)  # Each stands once, beside its column's first term.
    totals = [left.pop(group[0]["columns"][0], None) for group in shown]
    drawn = bars(
        [total or 0 for total in totals] if importances else evidence, _BAR, both_ways=False
    )
    rows: list[list[Cell]] = [
        [
            *_described(group),
            f"{decibans:.3f}",
            *["" if total is None else f"{total:.3f}"] * bool(importances),
            bar,
        ]
        for group, decibans, total, bar in zip(shown, evidence, totals, drawn, strict=True)
    ]
    more = ["with others"] * bool(importances)
    header, layout = (
        ["term", "family", "smoothing", "weight", "decibans", *more, ""],
        ">" * (2 + len(more)),
    )
    screen.heading(title)
    screen.table(
        Table(f"|||{layout}|", header, rows),
        Table(f"<<<{layout}", header[:-1], [row[:-1] for row in rows]),
    )
    screen.more(len(groups) - len(shown), "terms; see --top K")


def _described(group: list[Term]) -> list[str]:
    """The name, family, smoothing and summed weight of terms that are alike."""
    first, weight = group[0], sum(term["weight"] for term in group)
    family = first["family"] if len({term["family"] for term in group}) == 1 else "text"
    smoothing = []
    for name in first["smoothing"]:
        used = [term["smoothing"][name] for term in group]
        ends = dict.fromkeys(f"{end:.3g}" for end in (min(used), max(used)))
        smoothing.append(f"{name} {'-'.join(ends)}")
    return [
        shortened(first["term"], 100),
        _family(family, first),
        ", ".join(smoothing),
        f"{weight:.3f}".rstrip("0").rstrip("."),
    ]


def _family(family: str, term: Term) -> str:
    if "view" in term:
        return term["view"] if term["view"].startswith(family) else f"{family}, {term['view']}"
    return family + ", monotone" * ("monotone" in term) + ", corrected" * ("corrected" in term)


def _worth_a_table(terms: list[Term]) -> list[Term]:
    """Pieces of words tell a reader less than words do."""
    with_words = {term["term"] for term in terms if term.get("word_ngrams") == 1}
    return [
        term
        for term, *_ in _alike(terms)
        if not (term.get("word_ngrams") == 0 and term["term"] in with_words)
    ]
