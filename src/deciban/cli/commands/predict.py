import sys
from typing import Annotated

from deciban.cli import flags, inputs
from deciban.cli.destination import check_destination
from deciban.cli.flags import DecisionFlags, FileFlags, ReasonFlags, Repeated, option
from deciban.cli.progress import progress
from deciban.errors import DecibanError
from deciban.model.model import load
from deciban.outputs import check_output, write_batches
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
    raw: Annotated[
        bool, option("--raw", "Write text that a spreadsheet would run as a formula untouched.")
    ] = False,
    threads: flags.Threads = None,
    files: FileFlags,
) -> None:
    """Give each row's class and probabilities.

    A terminal gets a table, and a pipe gets CSV. Without DATA, --set or --text, the rows come
    from standard input.
    """
    output = None if output == "-" else output
    if output is not None:
        check_output(output)
        check_destination(output, data or ())
    if positive is not None and not reasons:
        raise DecibanError("--positive chooses the class that reasons speak for; add --reasons K.")
    if (gathering.by_column or gathering.gather) and not reasons:
        raise DecibanError("--by-column and --gather shape the reasons; add --reasons K.")
    model = load(path)
    is_for_reading = output is None and sys.stdout.isatty()
    if is_for_reading and top is None and len(model.classes) > _CLASSES_ON_SCREEN:
        top = _TOP_ON_SCREEN
    options = decisions.keywords(model) | gathering.keywords()
    with using_threads(threads), progress("Predicting") as watched:
        watched.append(source := inputs.rows_to_score(model, data, settings, texts, files))
        batches = model.predict_batches(
            source,
            keep=keep or (),
            top=top,
            reasons=reasons,
            positive=positive,
            strict=strict,
            **options,
        )
        if is_for_reading:
            from deciban.cli.predictions import first_rows, print_predictions

            first = first_rows(batches)
        else:
            write_batches(batches, output, raw=raw)
    if is_for_reading:
        print_predictions(batches.schema.names, first)
