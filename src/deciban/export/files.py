"""From a model's counts to a file that scores without deciban."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import structs

from deciban.atomic import replacing
from deciban.columns.column import TEXT_TYPES
from deciban.columns.features.axes import Category
from deciban.errors import DecibanError, listed, quoted
from deciban.export.onnx import to_onnx
from deciban.export.scorecard import scorecard
from deciban.export.sql import to_sql
from deciban.io.writers import write_batches
from deciban.predict.predictor import Predictor
from deciban.program.program import Program

_OPTIONS = {".sql": ("table", "dialect", "keep", "decibans"), ".onnx": (), ".csv": ()}


def sql(
    predictor: Predictor,
    table: Any = "data",
    dialect: str = "duckdb",
    keep: Collection[str] = (),
    decibans: bool = False,
) -> str:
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
        content = to_onnx(_program(predictor, takes_vectors=True))
    with replacing(path) as draft:
        draft.write_bytes(content)


def _program(predictor: Predictor, *, takes_vectors: bool) -> Program:
    """The whole program, if an export can carry it."""
    columns = predictor.counts.plan.columns.values()
    if texts := [column.name for column in columns if column.type in TEXT_TYPES]:
        raise DecibanError(
            f"Text cannot be exported, since only deciban splits it into the same words: "
            f"{listed(texts)}. Use deciban serve, or train without it, with --ignore."
        )
    vectors = [column.name for column in columns if column.type == "vector"]
    if vectors and not takes_vectors:
        raise DecibanError(
            f"Vectors cannot be scored in SQL: {listed(vectors)}. Export to .onnx, use deciban "
            "serve, or train without them, with --ignore."
        )
    program = predictor.program()
    features = (feature for block in program.blocks for feature in block.features)
    axes = (axis for feature in features for axis in feature.sources if isinstance(axis, Category))
    if hashed := [axis.column for axis in axes if axis.buckets]:
        raise DecibanError(
            f"Hashed categories cannot be exported: {listed(dict.fromkeys(hashed))}. Group the "
            "values into fewer, leave the column out with --ignore, or use deciban serve."
        )
    return program


def _scorecard(predictor: Predictor) -> Any:
    """Its blocks are not joined, so that each has its family's counts."""
    counts, program = predictor.counts, _program(predictor, takes_vectors=True)
    both = list(zip(counts.plan.families, counts.statistics, strict=True))
    blocks = [family.compile(statistics, counts.sizes) for family, statistics in both]
    rows = [statistics.rows_behind() for statistics in counts.statistics]
    return scorecard(structs.replace(program, blocks=blocks), counts.sizes, rows)
