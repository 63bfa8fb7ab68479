from dataclasses import asdict, replace
from typing import Annotated

from deciban.cli import flags, inputs
from deciban.cli.flags import Repeated, option
from deciban.cli.messages import print_json
from deciban.cli.metrics import print_evaluation
from deciban.cli.printing import Screen
from deciban.cli.progress import progress
from deciban.cli.training_flags import TrainingFlags
from deciban.errors import DecibanError
from deciban.evaluation.procedure import FOLDS, evaluate
from deciban.io.dispatch import opened
from deciban.io.files.destination import check_destination
from deciban.io.files.options import FileOptions, ScanOptions
from deciban.io.paths import matches, skipping
from deciban.model.files import load
from deciban.model.model import counts_of
from deciban.predict import option_texts
from deciban.threads import using_threads

EXAMPLES = """
deciban evaluate customers.csv -t churned --report churn.html
deciban evaluate train.csv --test test.csv --plain --json
deciban evaluate --model spam.model --class ham=new-ham.mbox --class spam=new-spam.mbox
"""


def command(
    *,
    data: flags.Data = None,
    classes: flags.ClassPaths = None,
    folds: Annotated[int | None, option("--folds N", "How many folds; 5 by default.")] = None,
    split: Annotated[
        float | None,
        option("--split SHARE", "In place of folds: hold out this share, such as 0.25."),
    ] = None,
    test: Annotated[
        Repeated, option("--test DATA", "In place of folds: train, then score these. Repeatable.")
    ] = None,
    path: Annotated[
        str | None, option("--model MODEL", "In place of training: score with this model.")
    ] = None,
    positive: Annotated[
        str | None, option("--positive CLASS", "Of two classes, the one sought.")
    ] = None,
    cost: flags.MistakeCosts = None,
    predictions: Annotated[
        str | None, option("--predictions FILE", "Also write each row's held-out answer.")
    ] = None,
    keep: flags.Keep = None,
    report: Annotated[
        str | None, option("--report FILE.html", "Also write a page with plots and mistakes.")
    ] = None,
    as_json: flags.AsJson = False,
    training: TrainingFlags,
    files: ScanOptions,
) -> None:
    """Measure a model on rows that it did not learn from.

    By default each of 5 stratified folds is scored by a model trained, and tuned, on the rest.
    With --time, each of 5 later periods is scored by a model of the rows before it.
    """
    if sum(way is not None for way in (folds, split, test or None, path)) > 1:
        raise DecibanError("Give only one of --folds, --split, --test and --model.")
    for output in filter(None, (report, predictions)):
        paths = [*(data or ()), *(test or ()), *(each for _, each in inputs.class_paths(classes))]
        check_destination(output, [*paths, path or ""])
    options = training.options()
    model = None if path is None else load(path)
    with using_threads(training.threads), progress("Evaluating") as watched:
        given = FileOptions(**asdict(files))
        every = [match for glob in (*(data or ()), *(test or ())) for match in matches(glob)]
        skipped = skipping(every, given)
        known = model or options.like
        source = inputs.labelled_rows(data, classes, files, options.target, known, skipped)
        held_out = opened(test, replace(given, skipping=skipped)) if test else None
        watched += [source] if held_out is None else [held_out, source]
        evaluation = evaluate(
            source,
            folds=FOLDS if folds is None else folds,
            test=held_out,
            model=model,
            positive=positive,
            report=report,
            split=split,
            costs=option_texts.costs(cost, counts_of(model).classes if model else None),
            predictions=predictions,
            keep=keep or (),
            **vars(options),
        )
    if as_json:
        print_json(evaluation.to_dict())
        return
    screen = Screen()
    print_evaluation(screen, evaluation)
    for what, file in (("Predictions", predictions), ("Report", report)):
        if file is not None:
            screen.line()
            screen.say(f"{what} saved to {file}")
