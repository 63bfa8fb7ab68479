"""Evaluating by folds, on a test source, or with a saved model."""

import inspect
import os
import tempfile
import warnings
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import deciban
from deciban import limits
from deciban.atomic import replacing
from deciban.errors import DecibanError, DecibanWarning, checked_amount, checked_whole, note
from deciban.evaluation.curves import curves_of
from deciban.evaluation.prediction_file import PredictionFile
from deciban.evaluation.results import Evaluation, Method
from deciban.evaluation.runs import Run
from deciban.inspection.summary import summary
from deciban.io.dispatch import as_source, opened_for
from deciban.io.files.destination import check_destination
from deciban.io.memory.frames import replayable
from deciban.io.source import Source
from deciban.io.writers import check_output
from deciban.model.files import as_model
from deciban.model.model import counts_of
from deciban.predict.decisions import Costs, Decider
from deciban.threads import using_threads
from deciban.training.options import Options

FOLDS = 5


def evaluate(
    source: Any,
    target: str | None = None,
    *,
    folds: int = FOLDS,
    split: float | None = None,
    test: Any = None,
    model: Any = None,
    positive: Any = None,
    costs: Costs | None = None,
    predictions: str | os.PathLike[str] | None = None,
    keep: Collection[str] = (),
    report: str | os.PathLike[str] | None = None,
    **train_options: Any,
) -> Evaluation:
    """Measure a model on rows that it did not learn from.

    Args:
        source: Labelled rows, in any form that `train` reads in one process.
        target: The column of labels; the last one by default.
        folds: How many stratified folds. Each is scored by a model trained, and tuned, on the rest.
            With `time`, how many later periods, each scored by a model of the rows before it.
        split: In place of folds, hold out this share of the rows; with `time`, the latest.
        test: In place of folds, train on `source` and score these rows.
        model: In place of training, score `source` with this model, model file or `NaiveBayes`.
        positive: Of two classes, the one sought. By default 1 or True, or else the rarer.
        costs: `costs[true][predicted]`. Each row then gets the class of least expected cost.
        predictions: Where to write each row's held-out answer, as `deciban predict -o` would.
        keep: Columns of the rows to copy into that file.
        report: Where to write an HTML page with the metrics, plots and worst mistakes.
        train_options: Those of `train`. `seed` also deals the folds, and `group` keeps rows in one.

    Returns:
        The metrics.

    >>> deciban.evaluate("examples/tickets.csv", "queue", folds=3).rows
    54
    """
    keywords = [*inspect.signature(evaluate).parameters][:-1]
    options = Options.of({"target": target, **train_options}, keywords)
    like = options.like
    folds = checked_whole("folds", folds, 2, limits.FOLDS)
    method = _method(folds, split, test, model, like)
    if isinstance(model, str | os.PathLike):
        model = as_model(model)
    if len(keep) and predictions is None:
        raise DecibanError("keep copies columns into the predictions; name a file for those.")
    _check_outputs(report, predictions)
    with using_threads(options.threads), _DeferredNotes() as notes, ExitStack() as stack:
        # A report that cannot be written is refused before the work.
        page = None if report is None else stack.enter_context(replacing(report))
        has_baseline = page is not None and model is None and like is None and not options.plain

        def opened(data: Any, is_read_again: bool) -> Source:
            known = model if model is not None else like
            if known is None:
                rows = as_source(data)
            else:
                rows = opened_for(counts_of(as_model(known)).expected(), data)
            for output in filter(None, (report, predictions)):
                check_destination(output, rows.files)
            return stack.enter_context(replayable(rows)) if is_read_again else rows

        def measure(run: Run, options: Options) -> Evaluation:
            if model is not None:
                run.with_model(model, source, options)
            elif test is not None:
                run.with_test(source, test, options)
            else:
                run.with_folds(source, split or folds, options)
            how: Method = "time" if run.periods and not split else method
            result = run.board.result(how, folds if method == "folds" else None, notes.messages())
            return replace(result, periods=run.periods)

        writes = predictions is not None
        if test is not None:
            test = opened(test, has_baseline or writes)
        rereads = method in ("folds", "split") or has_baseline or (writes and test is None)
        if rereads or test is None or isinstance(source, Source | str | os.PathLike):
            source = opened(source, rereads)  # Else it may be a cluster's frame, for `train`.
        answers = None
        if predictions is not None:
            spool = stack.enter_context(tempfile.TemporaryFile(prefix="deciban-"))
            answers = PredictionFile(spool, source if test is None else test, predictions, keep)
        result = measure(run := Run(positive, costs, answers, explains=page is not None), options)
        if page is not None:
            plain, textbook = None, replace(options, plain=True, pairs=True, monotone={})
            if has_baseline:
                with warnings.catch_warnings(action="ignore", category=DecibanWarning):
                    plain = measure(Run(positive, costs, None, explains=False), textbook)
            files = {"source": getattr(source, "files", ()), "test": test.files if test else ()}
            page.write_text(_report(run, result, plain, files), encoding="utf-8")
        return result


def _method(folds: int, split: float | None, test: Any, model: Any, like: Any) -> Method:
    if model is not None and (test is not None or like is not None):
        raise DecibanError("A saved model scores the source itself; leave out test and like.")
    if split is None:
        if folds != FOLDS and (model is not None or test is not None):
            note("folds has no effect beside test or model.")
        return "model" if model is not None else "folds" if test is None else "test"
    if not 0 < checked_amount("split", split, 1) < 1:
        raise DecibanError(f"split is the share of rows to hold out, such as 0.25, not {split}.")
    if model is not None or test is not None or folds != FOLDS:
        raise DecibanError("Give only one of folds, split, test and model.")
    return "split"


def _report(run: Run, result: Evaluation, plain: Evaluation | None, files: dict[str, Any]) -> str:
    from deciban.report.pages import report_html

    names = {role: [Path(path).name or path for path in paths] for role, paths in files.items()}
    return report_html(
        result.to_dict(),
        summary(run.whole),
        plain=plain and plain.to_dict(),
        costs=Decider.of(run.whole.classes, run.costs).costs,
        mistakes=run.mistakes.worst,
        origin=names | {"dates": run.dates(), "version": deciban.__version__},
        **curves_of(run.board),
    )


def _check_outputs(report: Any, predictions: Any) -> None:
    check_output(predictions)
    if predictions == "-" or (
        predictions and report and Path(report).resolve() == Path(predictions).resolve()
    ):
        raise DecibanError("Name a file of its own for the predictions.")


class _DeferredNotes:
    """Tells each note once, when its block ends, though every pass over the rows repeats it."""

    def __enter__(self) -> Self:
        self._catch = warnings.catch_warnings(record=True, action="always", category=DecibanWarning)
        self._caught = self._catch.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._catch.__exit__(None, None, None)
        for message in self.messages():
            note(message)
        for other in self._caught:
            if other.category is not DecibanWarning:
                warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)

    def messages(self) -> list[str]:
        notes = (warning for warning in self._caught if warning.category is DecibanWarning)
        return list(dict.fromkeys(str(warning.message) for warning in notes))
