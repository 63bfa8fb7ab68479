"""Evaluating by folds, on a test source, or with a saved model."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import fields, replace
from itertools import groupby
from typing import Any

import numpy as np

from deciban import limits, sources
from deciban.atomic import replacing
from deciban.buffers import Integers
from deciban.errors import (
    DecibanError,
    DecibanWarning,
    checked_whole,
    listed,
    note,
    quoted,
    unknown,
)
from deciban.evaluation.curves import curves_of
from deciban.evaluation.folds import Folds
from deciban.evaluation.mistakes import Mistakes
from deciban.evaluation.notes import HeldNotes
from deciban.evaluation.periods import Periods
from deciban.evaluation.results import Evaluation, Method
from deciban.evaluation.scoreboard import Scoreboard, Scored, scored
from deciban.evaluation.validation import Peeking, Validation
from deciban.model.counts import Counts
from deciban.model.model import Model, as_model, scorer_of
from deciban.model.plan import Plan
from deciban.model.prior import check_prior
from deciban.model.reading import Reading
from deciban.model.scorer import Scorer
from deciban.model.summary import summary
from deciban.names import folded, named
from deciban.planning.options import Options
from deciban.planning.training_spec import TrainingSpec, specify
from deciban.threads import using_threads
from deciban.training import borrowed_plan, folding_notes, train

_TRAINING = [field.name for field in fields(Options)]
_OF_A_PERIOD = ("rows", "accuracy", "majority_accuracy", "log_loss", "majority_log_loss", "roc_auc")
_SCORING = ("target", "row_weight", "prior", "seed")


def evaluate(
    source: Any,
    target: str | None = None,
    *,
    folds: int = 5,
    test: Any = None,
    model: Model | str | os.PathLike[str] | None = None,
    positive: Any = None,
    report: str | os.PathLike[str] | None = None,
    **train_options: Any,
) -> Evaluation:
    """Measure a model on rows that it did not learn from.

    Args:
        source: Labelled rows, in any form that `train` reads in one process.
        target: The column of labels; the last one by default.
        folds: How many stratified folds. Each is scored by a model trained, and tuned, on the rest.
            With `time`, how many later periods, each scored by a model of the rows before it.
        test: In place of folds, train on `source` and score these rows.
        model: In place of training, score `source` with this model or model file.
        positive: Of two classes, the one sought. By default 1 or True, or else the rarer.
        report: Where to write an HTML page with the metrics, plots and worst mistakes.
        train_options: Those of `train`. `seed` also deals the folds, and `group` keeps rows in one.

    Returns:
        The metrics.

    >>> deciban.evaluate("examples/tickets.csv", "queue", folds=3).rows
    54
    """
    like, threads = train_options.pop("like", None), train_options.pop("threads", None)
    options = _options(target, train_options)
    if model is not None and (test is not None or like is not None):
        raise DecibanError("A saved model scores the source itself; leave out test and like.")
    folds = checked_whole("folds", folds, 2, limits.FOLDS)
    with using_threads(threads), HeldNotes() as notes, ExitStack() as stack:
        # A report that cannot be written is refused before the work.
        page = None if report is None else stack.enter_context(replacing(report))
        run = _Run(positive, explains=page is not None)
        baseline = None
        if page is not None and model is None and like is None and not options.plain:
            baseline = _Run(positive, explains=False)
        method: Method = "model" if model is not None else "folds" if test is None else "test"
        if method == "folds" or baseline:
            source = stack.enter_context(sources.replayable(sources.as_source(source)))

        if model is not None:
            run.with_model(as_model(model), source, options)
        elif test is not None:
            test = sources.as_source(test)
            test = stack.enter_context(sources.replayable(test)) if baseline else test
            run.with_test(source, test, options, like)
        else:
            run.with_folds(source, folds, options, like)
        result = run.board.result(method, folds if method == "folds" else None, notes.messages)
        if run.periods:
            result = replace(result, method="time", periods=run.periods)

        if page is not None:
            from deciban.report.pages import report_html

            plain = None
            if baseline is not None:
                with warnings.catch_warnings(action="ignore", category=DecibanWarning):
                    if test is None:
                        baseline.with_folds(source, folds, replace(options, plain=True), None)
                    else:
                        baseline.with_test(source, test, replace(options, plain=True), None)
                plain = baseline.board.result(method, result.folds, []).to_dict()
            html = report_html(
                result.to_dict(),
                summary(run.whole),
                plain=plain,
                mistakes=run.mistakes.worst,
                **curves_of(run.board),
            )
            page.write_text(html, encoding="utf-8")
        return result


class _Run:
    """One way of training, measured."""

    whole: Counts
    board: Scoreboard

    def __init__(self, positive: Any, *, explains: bool) -> None:
        self._positive, self._explains = positive, explains
        self.mistakes, self.periods = Mistakes(), list[dict[str, Any]]()

    def with_folds(self, source: Any, count: int, options: Options, like: Model | None) -> None:
        engine = Peeking(source)
        recipe: TrainingSpec | Plan
        if like is None:
            recipe = specify(engine, options)
            reading = Reading(recipe.plan, engine.names(), counting=True)
        else:
            recipe = borrowed_plan(like, options, engine.names())
            if options.group is not None:
                recipe = replace(recipe, group=named(options.group, engine.names()))
            reading = Reading(recipe, engine.names(), counting=True)
            engine.head(reading.kinds)
        if reading.plan.time and not reading.places.get(reading.plan.time.name):
            raise DecibanError(f"The data lacks the time: column {quoted(reading.plan.time.name)}.")
        periods = Periods(reading, source, count) if reading.plan.time else None
        validation = Validation(
            engine, recipe, periods or Folds(reading, engine.peeked, count, options.seed)
        )
        whole = validation.whole
        check_prior(options.prior, whole.classes)
        for warning in whole.plan.warnings + folding_notes(whole):
            note(warning)
        self._begin(whole)
        self.board.unlabelled = whole.unlabelled
        # What a fold's training has to say, the whole model's has said.
        with warnings.catch_warnings(action="ignore", category=DecibanWarning):
            period_of = periods.period_of if periods else lambda fold: 0
            for period, outcomes in groupby(validation.run(), lambda one: period_of(one.fold)):
                board = Scoreboard(whole, self._positive) if periods else None
                for _, outcome, numbers in outcomes:
                    self._watch(outcome, numbers)
                    if board:
                        board.add(outcome)
                if periods and board:
                    figures = board.result("time", None, []).to_dict()
                    self.periods.append(
                        periods.span(period) | {key: figures[key] for key in _OF_A_PERIOD}
                    )

    def with_test(self, source: Any, test: Any, options: Options, like: Model | None) -> None:
        test.names()  # A missing file is better told before training.
        given = {name: getattr(options, name) for name in _TRAINING}
        scorer = scorer_of(train(source, like=like, **given))
        self._score(scorer, scorer.counts.plan, test)

    def with_model(self, model: Model, data: Any, options: Options) -> None:
        usual, source = Options(), sources.as_source(data)
        changed = [name for name in _TRAINING if getattr(options, name) != getattr(usual, name)]
        if settled := [name for name in changed if name not in _SCORING]:
            raise DecibanError(f"A saved model is not trained anew; leave out {listed(settled)}.")
        scorer = scorer_of(model, options.prior if "prior" in changed else None)
        plan = scorer.counts.plan
        if options.target is not None and folded(options.target) != folded(plan.target.name):
            raise DecibanError(
                f"The model predicts {quoted(plan.target.name)}, not {quoted(options.target)}."
            )
        if options.row_weight is not None:
            plan = replace(plan, row_weight=named(options.row_weight, source.names()))
        for warning in plan.warnings + plan.spelling_warnings:
            note(warning)
        self._score(scorer, plan, source)

    def _score(self, scorer: Scorer, plan: Plan, source: Any) -> None:
        reading = Reading(plan, source.names(), counting=True)
        reading.note_absent()
        self._begin(scorer.counts)
        batches = source.batches(reading.kinds)
        for outcome in scorer.over(reading, batches, lambda chunk: scored(scorer, chunk, plan)):
            self._watch(outcome, outcome.chunk.first + np.arange(outcome.chunk.size))
        self.board.note_strangers()

    def _begin(self, whole: Counts) -> None:
        self.whole, self.board = whole, Scoreboard(whole, self._positive)

    def _watch(self, outcome: Scored, numbers: Integers) -> None:
        self.board.add(outcome)
        if self._explains:
            self.mistakes.add(outcome, numbers)


def _options(target: str | None, given: dict[str, Any]) -> Options:
    for name in given.keys() - _TRAINING:
        raise unknown("option", name, [*_TRAINING, "like", "threads", "folds", "test", "report"])
    # An empty list asks for nothing, just as None does.
    asked = {
        name: value
        for name, value in given.items()
        if value is not None and not (isinstance(value, list | set) and not value)
    }
    return Options(target, **asked)
