from typing import Annotated

from deciban.atomic import locked
from deciban.cli import flags
from deciban.cli.destination import check_destination
from deciban.cli.outline import save_and_summarise
from deciban.cli.progress import progress
from deciban.model.files import load
from deciban.model.merging import merge

EXAMPLES = """
deciban train february.csv --like january.model -o february.model
deciban merge january.model february.model -o both.model
"""


def command(
    models: Annotated[list[str], flags.argument("MODEL...", "The model files to add up.")],
    output: flags.ModelOutput,
) -> None:
    """Add up the counts of several models.

    They must be plain models over the same columns, or trained --like one another.
    """
    check_destination(output, ())
    with locked(output):
        with progress("Merging"):
            model = merge(map(load, models))
        save_and_summarise(model, output)
