from typing import Annotated, Any

from deciban.cli import flags, inputs
from deciban.cli.flags import option
from deciban.cli.messages import counted, print_json
from deciban.cli.printing import Screen
from deciban.cli.progress import progress
from deciban.cli.reasons import print_reasons, print_steps, print_texts
from deciban.errors import DecibanError, checked_whole, note
from deciban.inspection.steps import worked_steps
from deciban.io.files.options import ScanOptions
from deciban.io.source import Source
from deciban.model.files import load
from deciban.model.model import counts_of, predictor_of
from deciban.model.row_reader import Chunk, absence_note
from deciban.predict import option_texts
from deciban.predict.contrast import contrast
from deciban.predict.predictor import Predictor

EXAMPLES = """
deciban explain churn.model customers.csv --row 12 --positive yes
deciban explain sentiment.model --text "Lovely food, but slow service"
deciban explain tennis.model --set outlook=sunny --set wind=strong --steps
"""

_REASONS_ON_SCREEN = 15
_CLASSES_IN_STEPS = 4


def command(
    *,
    path: flags.ModelPath,
    data: flags.Data = None,
    row: Annotated[
        int | None, option("--row N", "Which row of DATA, counted from 1; the first by default.")
    ] = None,
    settings: flags.TypedCells = None,
    text: Annotated[str | None, option("--text TEXT", "In place of DATA: a text.")] = None,
    positive: Annotated[
        str | None, option("--positive CLASS", "Argue for this class, whatever is predicted.")
    ] = None,
    top: Annotated[
        int | None, option("--top K", "Give the K strongest reasons and add up the rest.")
    ] = None,
    steps: Annotated[
        bool, option("--steps", "For a plain model, show the fractions and their product.")
    ] = False,
    by_column: flags.ByColumn = False,
    gather: flags.Gathered = None,
    prior: flags.Priors = None,
    as_json: flags.AsJson = False,
    files: ScanOptions,
) -> None:
    """Show why one row gets its class.

    Each reason speaks for the predicted class or for the runner-up, in decibans. They add up to
    exactly 10·log10 of the odds between the two.
    """
    if row is not None:
        checked_whole("--row", row, 1)
    model = load(path)
    if steps and not counts_of(model).plan.plain:
        raise DecibanError("--steps needs a plain model. Train one with --plain.")
    options = option_texts.keywords({"gather": gather, "prior": prior}, counts_of(model).classes)
    predictor = predictor_of(model, top=top, positive=positive, by_column=by_column, **options)
    texts = None if text is None else [text]
    with progress("Reading") as watched:
        watched.append(source := inputs.rows_to_score(model, data, settings, texts, files))
        answers = predictor.answer(_find_row(predictor, source, row))
    evidence, classes, worked = contrast(answers), answers.program.classes.labels, None
    if steps:
        shown = dict.fromkeys([evidence.favoured, *evidence.ranking[:_CLASSES_IN_STEPS]])
        worked = worked_steps(predictor, answers.rows, list(shown))
    if as_json:
        result: dict[str, Any] = {"row": row or 1} | evidence.to_dict()
        print_json(result | ({} if worked is None else {"steps": worked.to_dict(classes)}))
        return
    screen = Screen()
    print_reasons(screen, evidence, top or _REASONS_ON_SCREEN)
    print_texts(screen, evidence)
    if worked is not None:
        print_steps(screen, worked, classes)


def _find_row(predictor: Predictor, source: Source, number: int | None) -> Chunk:
    reader, source = predictor.open(source)
    wanted, before = (number or 1) - 1, 0
    for batch in source.batches(reader.kinds):
        if wanted < before + batch.num_rows:
            if number is None and batch.num_rows > 1:
                note("This is the first row. Choose another with --row N.")
            chunk = reader.chunk(batch.slice(wanted - before, 1), wanted)
            if chunk.absent != reader.absent:
                note(absence_note(chunk.absent))
            return chunk
        before += batch.num_rows
    raise DecibanError(f"There is no row {wanted + 1:,}: the data has {counted(before, 'row')}.")
