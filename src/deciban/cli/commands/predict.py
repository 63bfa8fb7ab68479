import io
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Annotated, Any, cast

import pyarrow as pa

from deciban.cli import flags, inputs
from deciban.cli.flags import DecisionFlags, FileFlags, ReasonFlags, Repeated, option
from deciban.cli.piping import Pipe, live_reader
from deciban.cli.progress import progress
from deciban.errors import DecibanError
from deciban.io import pipe as live
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import put_back
from deciban.io.writers import check_output, write_batches
from deciban.model.files import load
from deciban.model.model import Model, counts_of, predictor_of
from deciban.predict.predictions import Predictions
from deciban.threads import using_threads

EXAMPLES = """
deciban predict churn.model customers.csv --keep id --reasons 3 --positive yes -o risks.xlsx
deciban predict tennis.model --set outlook=sunny --set wind=strong
deciban predict sentiment.model --text "What a lovely film"
"""

_CLASSES_ON_SCREEN = 5
_TOP_ON_SCREEN = 2


def command(
    *,
    path: flags.ModelPath,
    data: flags.Data = None,
    settings: flags.Settings = None,
    texts: Annotated[
        Repeated, option("--text TEXT", "In place of DATA: a text to classify. Repeatable.")
    ] = None,
    output: Annotated[
        str | None, option("-o --output FILE", "A .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    ] = None,
    keep: flags.Keep = None,
    top: Annotated[int | None, option("--top K", "Give only the K likeliest classes.")] = None,
    reasons: Annotated[int, option("--reasons K", "Add each row's K strongest reasons.")] = 0,
    positive: Annotated[
        str | None,
        option("--positive CLASS", "Give reasons for this class, whatever is predicted."),
    ] = None,
    gathering: ReasonFlags,
    decisions: DecisionFlags,
    strict: Annotated[
        bool,
        option("--strict", "Fail, and write no file, where a column is absent or looks broken."),
    ] = False,
    as_json: Annotated[
        bool, option("--json", "Print JSON Lines in place of CSV or a table.")
    ] = False,
    raw: Annotated[
        bool, option("--raw", "Write text that a spreadsheet would run as a formula untouched.")
    ] = False,
    threads: flags.Threads = None,
    files: FileFlags,
) -> None:
    """Give each row's class and probabilities.

    A terminal gets a table, and a pipe gets CSV. Without DATA, --set or --text, the rows come
    from standard input, where JSON Lines and lines of text are answered as they come.
    """
    output = None if output == "-" else output
    if output is not None and as_json:
        raise DecibanError("--json is for standard output. End the file's name in .jsonl.")
    check_output(output, data or ())
    if positive is not None and not reasons:
        raise DecibanError("--positive chooses the class that reasons speak for; add --reasons K.")
    if (gathering.by_column or gathering.gather) and not reasons:
        raise DecibanError("--by-column and --gather shape the reasons; add --reasons K.")
    model = load(path)
    is_for_reading = output is None and sys.stdout.isatty() and not as_json
    if is_for_reading and top is None and len(model.classes) > _CLASSES_ON_SCREEN:
        top = _TOP_ON_SCREEN
    options = decisions.keywords(model) | gathering.keywords()
    options |= {"top": top, "reasons": reasons, "positive": positive}
    is_piped = list(data or ()) == ["-"] or not (data or sys.stdin.isatty())
    if is_piped and not (settings or texts):
        is_live = not (output or strict or _is_from_file())
        start, file_options = (
            live.first_line(cast(Any, sys.stdin.buffer)),
            FileOptions(
                **asdict(files), expected=counts_of(model).expected(answers_every_row=True)
            ),
        )
        reader = live_reader(start, file_options)
        if reader and is_live:
            with using_threads(threads):
                _print(
                    _pipe(model, reader, file_options, keep or (), options).answers(start),
                    is_for_reading,
                    as_json,
                )
            return
        put_back(start)
    with using_threads(threads), progress("Predicting") as watched:
        watched.append(source := inputs.rows_to_score(model, data, settings, texts, files))
        batches = model.predict_batches(source, keep=keep or (), strict=strict, **options)
        if is_for_reading:
            from deciban.cli.predictions import first_rows, print_predictions

            first = first_rows(batches)
        else:
            write_batches(batches, output, raw=raw, as_json=as_json)
    if is_for_reading:
        print_predictions(batches.schema.names, first)


def _is_from_file() -> bool:
    """On Windows, a pipe claims to be seekable too."""
    try:
        return stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except io.UnsupportedOperation:
        return True


def _pipe(
    model: Model, reader: Any, files: FileOptions, keep: Sequence[str], options: dict[str, Any]
) -> Pipe:
    predictor = predictor_of(model, options.pop("prior"))
    predictions = Predictions.asked(predictor.classes, predictor.counts.plan.columns, **options)
    return Pipe(predictor, predictions, keep, reader, files)


def _print(answers: Iterable[pa.RecordBatch], is_for_reading: bool, as_json: bool) -> None:
    if is_for_reading:
        from deciban.cli.predictions import print_as_they_come

        print_as_they_come(answers)
    else:
        write_batches(answers, None, as_json=as_json, is_live=True)
