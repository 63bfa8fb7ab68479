"""One way of training, measured: by folds, on a test source, or as a saved model."""

import warnings
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from deciban.buffers import Integers
from deciban.columns.column import Column
from deciban.columns.features.kinds import Number
from deciban.errors import DecibanError, DecibanWarning, listed, note, quoted
from deciban.evaluation.folds import Folds, Split
from deciban.evaluation.mistakes import Mistakes
from deciban.evaluation.periods import Periods
from deciban.evaluation.prediction_file import PredictionFile
from deciban.evaluation.scoreboard import Scoreboard, Scored, scored
from deciban.evaluation.validation import Peeking, Validation
from deciban.io.dispatch import opened_for
from deciban.io.source import Source, advising
from deciban.model.counts import Counts
from deciban.model.files import as_model
from deciban.model.model import predictor_of
from deciban.model.plan import Plan
from deciban.model.row_reader import RowReader
from deciban.names import folded, matched, named
from deciban.predict.decisions import Costs
from deciban.predict.predictor import Predictor
from deciban.training.options import Options
from deciban.training.train import first_plan, review, train

_OF_A_PERIOD = ("rows", "accuracy", "majority_accuracy", "log_loss", "majority_log_loss", "roc_auc")
_SCORING = ("target", "row_weight", "prior", "seed", "threads")
_MOST_DATES = 3


class Run:
    whole: Counts
    board: Scoreboard

    def __init__(
        self, positive: Any, costs: Costs | None, answers: PredictionFile | None, *, explains: bool
    ) -> None:
        self._positive, self._explains = positive, explains
        self.costs, self._answers, self._spans = costs, answers, dict[str, list[float]]()
        self.mistakes, self.periods = Mistakes(), list[dict[str, Any]]()

    def with_folds(self, source: Any, how: float, options: Options) -> None:
        """`how` is a number of folds, or the share of a split."""
        engine = Peeking(source)
        plan, request = first_plan(engine, options)
        if options.like is not None and options.group is not None:
            plan = replace(plan, group=named(options.group, engine.names()))
        reader = RowReader(plan, engine.names(), counting=True)
        if options.like is not None:
            engine.head(reader.kinds)
        if plan.time and not reader.places.get(plan.time.name):
            raise DecibanError(f"The data lacks the time: column {quoted(plan.time.name)}.")
        count, share = (int(how), None) if how > 1 else (1, how)
        periods = Periods(reader, source, count, share) if plan.time else None
        folds = periods or (
            Split(reader, engine.peeked, share, options.seed)
            if share
            else Folds(reader, engine.peeked, count, options.seed)
        )
        validation = Validation(engine, request, folds)
        whole = validation.whole
        review(whole, options.prior)
        self._begin(whole)
        self.board.unlabelled = whole.unlabelled
        # What a fold's training has to say, the whole model's has said.
        with warnings.catch_warnings(action="ignore", category=DecibanWarning):
            period_of = periods.period_of if periods else lambda fold: 0
            for period, outcomes in groupby(validation.run(), lambda part: period_of(part.fold)):
                board = Scoreboard(whole, self._positive, self.costs) if periods else None
                for _, outcome, numbers in outcomes:
                    self._record(outcome, numbers, period if periods and not share else None)
                    if board:
                        board.add(outcome)
                if periods and board:
                    figures = board.result("time", None, []).to_dict()
                    figures = {key: figures[key] for key in _OF_A_PERIOD}
                    self.periods.append(periods.span(period) | figures)
            self._write(Predictor(whole), source, reader)

    def with_test(self, source: Any, test: Any, options: Options) -> None:
        test.names()  # A missing file is better told before training.
        predictor = predictor_of(train(source, **vars(options)))
        self._score(predictor, predictor.counts.plan, test)

    def with_model(self, model: Any, source: Any, options: Options) -> None:
        is_estimator, model, changed = hasattr(model, "model_"), as_model(model), options.changed()
        if settled := [name for name in changed if name not in _SCORING]:
            raise DecibanError(f"A saved model is not trained anew; leave out {listed(settled)}.")
        predictor = predictor_of(model, prior=options.prior if "prior" in changed else None)
        plan = predictor.counts.plan
        if is_estimator and (options.target or not matched([plan.target.name], source.names())):
            # Its labels came without a name, so any column may hold them.
            name = named(options.target or source.names()[-1], source.names())
            if name in plan.columns:
                raise DecibanError(f"{quoted(name)} is evidence. Name the labels with target=.")
            plan = replace(plan, target=replace(plan.target, name=name))
        if options.target is not None and folded(options.target) != folded(plan.target.name):
            raise DecibanError(
                f"The model predicts {quoted(plan.target.name)}, not {quoted(options.target)}."
            )
        if options.row_weight is not None:
            plan = replace(plan, row_weight=named(options.row_weight, source.names()))
        for warning in plan.warnings + plan.spelling_warnings:
            note(warning)
        self._score(predictor, plan, source)

    def _score(self, predictor: Predictor, plan: Plan, source: Any) -> None:
        source = opened_for(plan.expected(predictor.counts.names), source)
        with advising(source):
            reader = RowReader(plan, source.names(), counting=True)
        reader.note_absent()
        self._begin(predictor.counts)
        chunks = reader.chunks(source.batches(reader.kinds), len(predictor.counts.names))
        for outcome in predictor.over(chunks, lambda answers: scored(predictor, answers, plan)):
            self._record(outcome, outcome.chunk.first + np.arange(outcome.chunk.size))
        self.board.check_strangers()
        self._write(predictor, source, reader)

    def _write(self, whole: Predictor, source: Source, reader: RowReader) -> None:
        if self._answers:
            self._answers.write(whole, source, reader, self.costs)

    def _begin(self, whole: Counts) -> None:
        if len(whole.names) == 1:
            note(
                f"The target {quoted(whole.plan.target.name)} has only one class, "
                f"{quoted(whole.names[0])}, so the figures say nothing. "
                "If it is the wrong column, name another with -t or target=."
            )
        self.whole, self.board = whole, Scoreboard(whole, self._positive, self.costs)

    def _record(self, outcome: Scored, numbers: Integers, period: int | None = None) -> None:
        probabilities = self.board.add(outcome, period)
        if self._answers:
            self._answers.add(numbers[outcome.rows], probabilities)
        if self._explains:
            self.mistakes.add(outcome, numbers)
            for column in self._dated():
                times = outcome.chunk.number(column.name)[outcome.rows]
                ends = np.append(times[np.isfinite(times)], self._spans.get(column.name, []))
                self._spans[column.name] = [ends.min(), ends.max()] if len(ends) else []

    def dates(self) -> dict[str, list[str]]:
        """The first and last of the scored rows: of the time, or else of the columns of dates."""
        return {
            column.name: [Number("", column.type == "date").shown(end, 12) for end in ends]
            for column in self._dated()
            if (ends := self._spans.get(column.name))
        }

    def _dated(self) -> list[Column]:
        plan = self.whole.plan
        dated = [column for column in plan.columns.values() if column.type == "date"]
        return [plan.time] if plan.time else dated[:_MOST_DATES]
