import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

import deciban
from deciban.cli import app

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def flags_of(command):
    names = (name for each in command.params for name in (*each.opts, *each.secondary_opts))
    return {name for name in names if name.startswith("-")}


@pytest.mark.parametrize("name", app.COMMANDS)
def test_help_has_examples_that_parse(cli, name):
    assert f"deciban {name} " in cli(f"{name} --help").out.split("Examples:")[1]
    for line in import_module(f"deciban.cli.commands.{name}").EXAMPLES.strip().splitlines():
        _, own, *words = shlex.split(line.split(" < ")[0])
        assert app.commands(own).commands[own].make_context(own, words).params


def test_manual_has_every_command_and_flag_and_no_other():
    """A flag stands under its command, or under a section that the command's links to."""
    text, group = MANUAL.read_text("utf-8"), app.commands()
    sections = {
        part.partition("\n")[0].lower().replace(" ", "-"): part for part in text.split("\n## ")
    }
    for name, command in group.commands.items():
        linked = [sections[link] for link in re.findall(r"\]\(#([a-z-]+)\)", sections[name])]
        assert flags_of(command) <= set(FLAG.findall(" ".join([sections[name], *linked]))), name
    every = flags_of(group).union(*map(flags_of, group.commands.values()))
    assert {flag for flag in FLAG.findall(text) if flag.startswith("--")} - every == {"--help"}


def test_an_option_of_one_value_is_refused_twice(cli, refused):
    line = "predict tennis.model play-tennis.csv"
    assert "--decimal takes one value, and was given 2" in refused(line, *["--decimal", "."] * 2)
    cli(f"{line} --missing a --missing b --keep-case --keep-case")


def test_overview_version_and_a_slip(cli, refused, monkeypatch):
    monkeypatch.setitem(vars(deciban), "__version__", "1.2.3")
    assert cli("--version").out.splitlines() == ["deciban 1.2.3"]
    assert all(f"\n  {name} " in cli("").out for name in app.COMMANDS)
    assert "Did you mean 'train'?" in refused("trian")
