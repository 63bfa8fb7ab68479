from contextlib import nullcontext
from pathlib import Path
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
    is_update = Path(output).resolve() in {Path(path).resolve() for path in models}
    with locked(output) if is_update else nullcontext():
        with progress("Merging"):
            model = merge(map(load, models))
        save_and_summarise(model, output)
