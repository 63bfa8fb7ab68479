"""From a model's counts to a file that scores without deciban."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import structs

from deciban.atomic import replacing
from deciban.errors import DecibanError, quoted
from deciban.export.exportable import check_columns
from deciban.io.writers import write_batches
from deciban.predict.predictor import Predictor
from deciban.program.program import Program

_OPTIONS = {".sql": ("table", "dialect", "keep", "decibans"), ".onnx": (), ".csv": ()}
_USUAL_TABLE = "data"


def sql(
    predictor: Predictor,
    table: Any = _USUAL_TABLE,
    dialect: str = "duckdb",
    keep: Collection[str] = (),
    decibans: bool = False,
) -> str:
    from deciban.export.sql import to_sql

    return to_sql(_program(predictor, takes_vectors=False), table, dialect, keep, decibans)


def export(predictor: Predictor, path: str | os.PathLike[str], options: dict[str, Any]) -> None:
    if (ending := Path(path).suffix.lower()) not in _OPTIONS:
        raise DecibanError(
            f"Cannot tell what to export from the name {quoted(path, 200)}. "
            "End it in .sql, .onnx, or .csv for a scorecard."
        )
    for name in sorted(options.keys() - _OPTIONS[ending]):
        where = "is only for .sql" if name in _OPTIONS[".sql"] else "is no option of export"
        raise DecibanError(f"{quoted(name)} {where}. Leave it out.")
    if ending == ".csv":
        write_batches([_scorecard(predictor)], path)
        return
    if ending == ".sql":
        content = f"{sql(predictor, **options)}\n".encode()
    else:
        from deciban.export.onnx import to_onnx

        content = to_onnx(_program(predictor, takes_vectors=True))
    with replacing(path) as draft:
        draft.write_bytes(content)


def _program(predictor: Predictor, *, takes_vectors: bool) -> Program:
    check_columns(list(predictor.counts.plan.columns.values()), takes_vectors=takes_vectors)
    return predictor.frozen()


def _scorecard(predictor: Predictor) -> Any:
    """Its blocks are not joined, so that each has its family's counts."""
    from deciban.export.scorecard import scorecard

    counts, program = predictor.counts, _program(predictor, takes_vectors=True)
    both = list(zip(counts.plan.families, counts.statistics, strict=True))
    blocks = [family.compile(statistics, counts.sizes) for family, statistics in both]
    rows = [family.rows_behind(statistics) for family, statistics in both]
    return scorecard(structs.replace(program, blocks=blocks), counts.sizes, rows)
