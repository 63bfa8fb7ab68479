import sys

import numpy as np

from deciban import limits
from deciban.cli import flags
from deciban.cli.flags import DecisionFlags
from deciban.errors import DecibanError
from deciban.io.mail.message import message_row
from deciban.io.mail.verdict import with_verdict
from deciban.model.files import load
from deciban.model.model import Model, counts_of
from deciban.predict.decisions import Decider

EXAMPLES = """
deciban filter spam.model < message.eml
deciban filter spam.model --min-confidence 0.9 --min-confidence spam=0.999 < message.eml
"""


def command(path: flags.ModelPath, decisions: DecisionFlags) -> None:
    """Add a verdict to the mail on standard input.

    The message comes out byte for byte, with one header such as "X-Deciban: spam;
    probability=0.998700", or "unsure" under --min-confidence. On any failure it comes out
    unchanged, with exit status 75.
    """
    model = load(path)
    if sys.stdin.isatty():
        raise DecibanError("filter reads a message from standard input. Add: < message.eml")
    message = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1)
    try:
        message = with_verdict(message, *_verdict(model, message, decisions))
    finally:
        sys.stdout.buffer.write(message)


def _verdict(model: Model, message: bytes, decisions: DecisionFlags) -> tuple[str | None, float]:
    options, counts = decisions.keywords(model), counts_of(model)
    by_class = model.predict_one(message_row(message), prior=options["prior"])
    probabilities = np.array([list(by_class.values())])
    decider = Decider(counts.classes, options["costs"], options["min_confidence"])
    if (chosen := decider.decide(probabilities)[0]) < 0 or len(by_class) < 2:
        return None, float(probabilities.max())
    return counts.names[chosen], float(probabilities[0, chosen])
