"""Giving each column its role and type, from the user's options and the first rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from deciban.columns.cells import vectors
from deciban.columns.column import Column, ColumnType
from deciban.engines.base import Engine
from deciban.errors import DecibanError, listed, quoted
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.io.files.options import Conventions
from deciban.io.source import ASIDE, COLUMN_WEIGHT, HEADER, NUMBER, RAW, WHOLE_FILES, Kind, advising
from deciban.model.plan import Plan
from deciban.model.prior import stored_prior
from deciban.names import by_column, named
from deciban.training.column_roles import Preview
from deciban.training.constraints import named_pairs, ordered_keys, require_evidence
from deciban.training.late_columns import FirstValues
from deciban.training.options import Options, checked_weight

TIME = "the time"
"""Why that column is left out, where it is."""


@dataclass(frozen=True)
class TrainingSpec:
    """A plan that has no terms yet, and what the user and the file ask of them."""

    plan: Plan
    options: Options
    families: dict[str, FamilyOption]
    weights: dict[str, float]
    declared: dict[str, list[str]]
    zones: dict[str, str | None]
    monotone: dict[str, str]
    """The key of the class that each such column favours ever more."""
    pairs: list[tuple[str, ...]] | None
    """The only columns that may be joined, unless any may."""

    def named(self, *types: ColumnType) -> list[str]:
        """The columns of some types, sorted, so that their order in a file changes nothing.

        The time is not among them, since its raw value is no evidence.
        """
        columns = (column for column in self.plan.columns.values() if column != self.plan.time)
        names = (column.name for column in columns if column.type in types)
        return sorted(names, key=lambda name: (name.strip().casefold(), name))

    def leaves_form_open(self, name: str) -> bool:
        """Whether tuning may give a column terms of other forms than its own."""
        is_ordered_category = name in self.monotone and bool(self.declared[name])
        is_free = name not in self.weights and not is_ordered_category
        return is_free and registry.leaves_form_open(self.families.get(name))


def specify(engine: Engine, options: Options) -> TrainingSpec:
    source = getattr(engine, "source", None)
    with advising(source):
        if options.target is None and source and source.names() and source.target:
            options = replace(options, target=source.target)
        return _specify(engine, options)


def _specify(engine: Engine, options: Options) -> TrainingSpec:
    names = engine.names()
    if not names:
        raise DecibanError("The data has no columns.")
    target = names[-1] if options.target is None else named(options.target, names)
    row_weight, group, time = (
        None if name is None else named(name, names)
        for name in (options.row_weight, options.group, options.time)
    )
    reserved = [name for name in (target, row_weight, group, time) if name is not None]
    if len(set(reserved)) < len(reserved):
        raise DecibanError(
            "The target, the row weight, the group and the time must be different columns."
            + f" The target is the last one, {quoted(target)}, unless you name another."
            * (options.target is None)
        )
    roles = ((row_weight, "the row weight"), (group, "the group"))
    left_out = options.ignored(names, reserved) | {
        name: role for name, role in roles if name is not None
    }
    if target in left_out:
        raise DecibanError(f"{quoted(target)} is the target, so it cannot be ignored.")
    families = by_column(options.families, names, reserved)
    weights = by_column(options.column_weights, names, reserved)
    if time in families or time in weights:
        raise DecibanError(
            f"{quoted(time)} is the time, whose value is no evidence; give it no family or weight."
        )

    kinds: dict[str, Kind] = {name: RAW for name in (target, *left_out) if name != time}
    kinds |= {
        name: RAW
        for name, family in families.items()
        if "number" not in registry.types_read(family)
    }
    if row_weight is not None:
        kinds[row_weight] = NUMBER
    table, is_whole = engine.head(kinds)
    if not table.num_rows:
        raise DecibanError("There are no rows to learn from.")
    previews = {
        f.name: Preview(f, cells) for f, cells in zip(table.schema, table.columns, strict=True)
    }
    previews |= {
        name: preview.as_numbers() for name, preview in previews.items() if name not in kinds
    }
    warnings = [] if is_whole else _look_further(engine, kinds, previews, table.schema)
    if pa.types.is_nested(previews[target].kind):
        raise DecibanError(
            f"The target {quoted(target)} holds lists or records, not one label a row. "
            "Name another with -t or target=."
        )
    if families.pop(target, None) != registry.LABELS:
        previews[target].refuse_if_continuous()
        if options.target is None:
            previews[target].refuse_if_prose(names)
            previews[target].refuse_if_spilled(names)

    columns = {}
    if previews[target].is_identifier("category", is_whole):
        warnings.append(
            f"The target {quoted(target)} has nearly as many classes as rows. "
            "If it is the wrong column, name another with -t or target=."
        )
    clock = None if time is None else previews[time].column(previews[time].time_type())
    for name in names:
        if clock and name == time:
            if options.plain or clock.type != "date" or name in left_out:
                left_out[name] = TIME
            else:
                columns[name] = clock
        elif name != target and name not in left_out:
            column = _column(previews[name], families.get(name), is_whole)
            warnings += [] if name in families else previews[name].doubts()
            if isinstance(column, Column):
                columns[name] = column
            else:
                left_out[name] = column
                warnings.append(f"Column {quoted(name)} is left out: {column}.")
    counters = [
        name for name in columns if name not in (*families, time) and previews[name].is_counter()
    ]
    for name in counters if len(counters) < len(columns) else ():
        del columns[name]
        left_out[name] = "a counter of the rows (name a family to keep it)"
        warnings.append(f"Column {quoted(name)} is left out: {left_out[name]}.")
    warnings += _gap_words(
        [
            previews[target],
            *(previews[name] for name in columns if columns[name].type == "category"),
        ]
    )
    if not columns:
        reasons = f" Left out: {listed(left_out)}; name a family to keep one." if left_out else ""
        raise DecibanError(
            f"There is no column to learn from besides the target, {quoted(target)}.{reasons}"
        )
    label = previews[target].column("category", is_target=True)
    plan = Plan(
        label,
        previews[target].label_type(),
        columns,
        left_out,
        row_weight,
        group,
        options.plain,
        stored_prior(options.prior, label),
        time=clock,
        warnings=warnings,
        conventions=_conventions(names, previews),
        weight_style=previews[row_weight].style("number") if row_weight else None,
    )
    weights = _file_weights(previews, columns) | {n: float(w) for n, w in weights.items()}
    declared = {
        name: list(dict.fromkeys(map(column.key, previews[name].declared)))
        for name, column in columns.items()
    }
    zones = {
        name: previews[name].zone() for name, column in columns.items() if column.type == "date"
    }
    rising = by_column(options.monotone, names, [*reserved, *left_out])
    require_evidence(plan, rising, "monotone")
    for name in rising:
        declared[name] = ordered_keys(columns[name], previews[name], families.get(name))
    monotone = {name: label.key(favoured) for name, favoured in rising.items()}
    pairs = named_pairs(plan, options, names, monotone)
    return TrainingSpec(plan, options, families, weights, declared, zones, monotone, pairs)


def _look_further(
    engine: Engine, kinds: Mapping[str, Kind], previews: dict[str, Preview], schema: pa.Schema
) -> list[str]:
    """Strings that come only after the head are judged by their own first values."""
    untold = (pa.null(), pa.string(), pa.large_string(), pa.string_view())
    late = [
        name
        for name, one in previews.items()
        if name not in kinds and one.kind in untold and one.is_blank
    ]
    if late and getattr(getattr(engine, "source", None), "once", False):
        return [
            f"{listed(late)}: empty in the first rows, and so taken for categories. "
            "For text, name the family."
        ]
    for name, cells in engine.run(FirstValues(kinds, late)).items() if late else ():
        previews[name] = Preview(
            schema.field(name).with_type(cells.type), pa.chunked_array([cells])
        )
    return []


def _gap_words(previews: list[Preview]) -> list[str]:
    words = {preview.name: word for preview in previews if (word := preview.gap_word())}
    if not words:
        return []
    word = next(iter(words.values()))
    names = [name for name in words if words[name] == word]
    return [
        f"{quoted(word)} is read as a value in {listed(names, 4)}. "
        f"If it marks gaps, use --missing {quoted(word)}."
    ]


def _conventions(names: list[str], previews: Mapping[str, Preview]) -> Conventions:
    marks = previews[names[0]].marks
    order = tuple(name for name in names if HEADER in previews[name].marks)
    return Conventions(order, marks.get(HEADER) != b"0", WHOLE_FILES in marks)


def _column(preview: Preview, family: FamilyOption | None, is_whole: bool) -> Column | str:
    """The column, or why it is left out."""
    natural = preview.natural_type()
    if natural is None and vectors.is_vector(preview.kind):
        return "in the first rows its lists are empty or not equally long, as vectors must be"
    if natural is None:
        return f"cells of type {quoted(preview.kind)} cannot be evidence"
    if family is None:
        if ASIDE in preview.marks:
            return f"{preview.marks[ASIDE].decode()} (name a family to keep it)"
        if preview.is_identifier(natural, is_whole):
            return "an identifier, with nearly as many values as rows (name a family to keep it)"
        return preview.column(natural)
    types = registry.types_read(family, preview.is_numeric or preview.kind == "bool")
    if natural == "vector" and "tokens" in types and preview.may_be_tokens:
        natural = "tokens"
    if natural == "tokens" and "vector" in types and preview.vector_length:
        natural = "vector"
    if natural in ("tokens", "vector") and natural not in types:
        needs = "a text family" if natural == "tokens" else "the family multivariate"
        held = "vectors" if natural == "vector" else "lists that are no vectors of one length"
        raise DecibanError(f"Column {quoted(preview.name)} holds {held}, which need {needs}.")
    return preview.column(natural if natural in types else types[0])


def _file_weights(
    previews: Mapping[str, Preview], columns: Mapping[str, Column]
) -> dict[str, float]:
    marked = {name: float(previews[name].marks.get(COLUMN_WEIGHT, 1)) for name in columns}
    return {name: checked_weight(name, weight) for name, weight in marked.items() if weight != 1}
