"""`activeview osr`, which hands over to one of its own commands."""

from collections.abc import Sequence
from importlib import import_module

from activeview.cli import choose_command

COMMANDS = {
    "attributes": "have a multimodal model describe the classes, and cluster its words",
    "train": "train a classifier with an attribute head into a run folder, or resume one",
    "evaluate": "score runs on known and unknown photos",
    "explain": "say whether a photo is known, and which attributes are missing or unexpected",
}


def main(arguments: Sequence[str]) -> None:
    command = choose_command("activeview osr", "Open-set recognition.", COMMANDS, arguments)
    import_module(f"activeview.cli.osr_{command}").main(arguments[1:])
