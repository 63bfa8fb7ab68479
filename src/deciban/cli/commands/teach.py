from typing import Annotated

from deciban.cli import flags
from deciban.cli.flags import Repeated, option
from deciban.cli.inputs import class_paths
from deciban.cli.messages import counted, print_json, safe
from deciban.cli.progress import working
from deciban.errors import DecibanError

EXAMPLES = """
deciban teach ~/.deciban --class ham=Maildir --class spam=Maildir/.Junk
deciban teach ~/.deciban --class spam=- < missed.eml
deciban teach ~/.deciban --forget private.eml
"""

_OUTCOMES = "new", "moved", "known", "forgotten", "unknown"


def command(
    *,
    folder: flags.FilterFolder,
    classes: Annotated[
        Repeated, option("--class LABEL=PATH", "A message or mailbox of one class. Repeatable.")
    ] = None,
    forget: Annotated[
        Repeated, option("--forget PATH", "A message or mailbox to take out. Repeatable.")
    ] = None,
    format: Annotated[
        str | None, option("--format NAME", "mbox or eml, where the files do not show it.")
    ] = None,
    as_json: flags.AsJson = False,
    threads: flags.Threads = None,
) -> None:
    """Tell a mail filter which class some messages are of.

    A repeat changes nothing, and another label moves a message. The filter tunes itself as its
    mail grows. Other commands take FOLDER in place of a model.
    """
    from deciban.mail.teaching import teach

    examples: list[tuple[str | None, str]] = [*class_paths(classes)]
    examples += [(None, path) for path in forget or ()]
    if [path for _, path in examples].count("-") > 1:
        raise DecibanError("Standard input can be read only once. Give - for one class.")
    with working("Teaching", threads):
        outcomes, sizes = teach(folder, examples, format)
    counts = {name: outcomes[name] for name in _OUTCOMES}  # type: ignore[index]
    if as_json:
        print_json(counts | {"classes": sizes})
        return
    if told := [f"{count:,} {name}" for name, count in counts.items() if count]:
        print(f"Of {counted(outcomes.total(), 'message')}: {', '.join(told)}.")
    contents = ", ".join(f"{size:,} {safe(label)}" for label, size in sizes.items())
    unsure = " It is unsure until it has two classes." * (len(sizes) < 2)
    print(f"{safe(folder)} has {contents or 'no messages'}.{unsure}")
