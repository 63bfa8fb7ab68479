"""The arguments and options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from deciban.model.model import Model, counts_of
from deciban.predict import option_texts


def option(names: str, help: str) -> Any:
    """An option written as help shows it, such as "-o --output FILE"."""
    flags = [word for word in names.split() if word.startswith("-")]
    metavar = next((word for word in names.split() if word not in flags), None)
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def at_least(flag: str, number: int | None, least: int) -> None:
    if number is not None and number < least:
        raise option_texts.malformed(flag, f"a whole number of at least {least}", str(number))


Repeated = list[str] | None

ModelPath = Annotated[str, argument("MODEL", "A model file, or the folder of a taught filter.")]
Data = Annotated[Repeated, argument("DATA...", "Files, folders or globs; - is standard input.")]
ModelOutput = Annotated[str, option("-o --output MODEL", "Where to save the model.")]
Json = Annotated[bool, option("--json", "Print JSON.")]
Threads = Annotated[int | None, option("--threads N", "How many threads; one a core by default.")]
Classes = Annotated[
    Repeated,
    option("--class LABEL=PATH", "In place of DATA: the rows of one class. Repeat for each."),
]
Prior = Annotated[
    Repeated, option("--prior PRIOR", "empirical, laplace, uniform, or CLASS=P for each class.")
]
Costs = Annotated[
    Repeated,
    option("--cost TRUE:PREDICTED=COST", "What a mistake costs, in place of 1. Repeatable."),
]
Keep = Annotated[Repeated, option("--keep COLUMN", "A column to copy into the output. Repeatable.")]
Settings = Annotated[
    Repeated, option("--set COLUMN=VALUE", "In place of DATA: one cell of a row. Repeatable.")
]


@dataclass(frozen=True)
class ReasonFlags:
    """The options of `Model.explain` that gather terms."""

    by_column: Annotated[
        bool, option("--by-column", "Share each joint term out among its columns.")
    ] = False
    gather: Annotated[
        Repeated,
        option(
            "--gather NAME=A,B",
            "Add these columns up as one reason. Implies --by-column. Repeatable.",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {"by_column": self.by_column, "gather": option_texts.gather(self.gather)}


@dataclass(frozen=True)
class DecisionFlags:
    """The options of `Model.predict`."""

    prior: Prior = None
    cost: Costs = None
    min_confidence: Annotated[
        Repeated,
        option(
            "--min-confidence [CLASS=]P",
            "Name no class under this probability: any class, or the one given. Repeatable.",
        ),
    ] = None

    def keywords(self, model: Model) -> dict[str, Any]:
        return {
            "prior": option_texts.prior(self.prior),
            "costs": option_texts.costs(self.cost, counts_of(model).classes),
            "min_confidence": option_texts.confidence(
                self.min_confidence, counts_of(model).classes
            ),
        }
