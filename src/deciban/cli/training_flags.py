"""The options of training, as flags."""

from dataclasses import dataclass
from typing import Annotated, Any

from deciban.cli import values
from deciban.cli.flags import Prior, Repeated, Threads, option
from deciban.errors import DecibanError
from deciban.families import registry
from deciban.model.files import load
from deciban.predict import option_texts


@dataclass(frozen=True)
class TrainingFlags:
    """The options of `deciban.train`."""

    target: Annotated[
        str | None, option("-t --target COLUMN", "The column of labels; the last by default.")
    ] = None
    plain: Annotated[bool, option("--plain", "The textbook model, with no tuning.")] = False
    family: Annotated[
        Repeated,
        option(
            "--family COLUMN=FAMILY",
            f"For a column or glob, one of {', '.join(registry.nameable())}. "
            "Options follow a colon: "
            "age=binned:method=quantile,bins=5 or review=text:stem=russian. Repeatable.",
        ),
    ] = None
    ignore: Annotated[
        Repeated, option("--ignore COLUMN", "A column or glob to leave out. Repeatable.")
    ] = None
    row_weight: Annotated[
        str | None, option("--row-weight COLUMN", "The column of row weights.")
    ] = None
    group: Annotated[
        str | None,
        option("--group COLUMN", "A column, such as a customer, whose rows belong together."),
    ] = None
    time: Annotated[
        str | None,
        option(
            "--time COLUMN", "When each row happened, for a model of later rows. Dates or numbers."
        ),
    ] = None
    alpha: Annotated[
        float | None, option("--alpha NUMBER", "The pseudo-count; tuned, or 1 with --plain.")
    ] = None
    prior: Prior = None
    no_pairs: Annotated[bool, option("--no-pairs", "No terms that join columns.")] = False
    pair: Annotated[
        Repeated,
        option("--pair A,B", "Join these two or three columns, and no others. Repeatable."),
    ] = None
    monotone: Annotated[
        Repeated,
        option(
            "--monotone COLUMN=CLASS", "More of it never makes this class less likely. Repeatable."
        ),
    ] = None
    column_weight: Annotated[
        Repeated,
        option("--column-weight COLUMN=WEIGHT", "Fix the weight of a column or glob. Repeatable."),
    ] = None
    like: Annotated[
        str | None, option("--like MODEL", "Reuse a model's plan and weights, so that they merge.")
    ] = None
    seed: Annotated[int, option("--seed N", "Picks the sample for tuning; 0 by default.")] = 0
    threads: Threads = None

    def keywords(self) -> dict[str, Any]:
        if self.pair and self.no_pairs:
            raise DecibanError("Give --pair or --no-pairs, not both.")
        rising = (
            option_texts.halves(one, "--monotone", "COLUMN=CLASS", lambda *_: True)
            for one in self.monotone or ()
        )
        return {
            "target": self.target,
            "families": option_texts.once_each(map(values.family, self.family or ()), "--family"),
            "ignore": self.ignore or (),
            "row_weight": self.row_weight,
            "group": self.group,
            "time": self.time,
            "plain": self.plain,
            "alpha": self.alpha,
            "prior": option_texts.prior(self.prior) or "empirical",
            "pairs": list(map(option_texts.columns, self.pair)) if self.pair else not self.no_pairs,
            "monotone": option_texts.once_each(rising, "--monotone"),
            "column_weights": option_texts.amounts(
                self.column_weight, "--column-weight", "COLUMN=WEIGHT"
            ),
            "like": None if self.like is None else load(self.like),
            "seed": self.seed,
            "threads": self.threads,
        }
