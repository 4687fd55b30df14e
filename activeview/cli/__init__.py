"""The `activeview` command. Each subcommand imports what is slow only once it runs."""

import argparse
import logging
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module

from activeview.errors import ActiveViewError, is_out_of_memory

_MAX_CAUSE_LENGTH = 200

COMMANDS = {
    "demo": "encode, train, evaluate, report and draw, on a few starter objects",
    "prepare": "render and encode a data set's views ahead of time",
    "train": "train an agent into a run folder, or resume one",
    "evaluate": "score runs beside the baselines",
    "report": "evaluate, and write one HTML page of results, heatmaps and episodes",
    "rollout": "draw episodes as a GIF or MP4",
    "play": "steer an environment from the keyboard, and watch CLIP's answer change",
    "study": "make the paper's analyses, as figures and CSV",
    "recognize": "name a mesh or a folder of them from your own classes, with no training",
    "osr": "open-set recognition on photos: attributes, train, evaluate, explain",
}


def choose_command(
    program: str, description: str, summaries: Mapping[str, str], arguments: Sequence[str]
) -> str:
    """The command that the first argument names. Without one, list them and exit."""
    parser = argparse.ArgumentParser(prog=program, description=description)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary, add_help=False)
    return str(parser.parse_args(arguments[:1] or ["--help"]).command)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    command = choose_command("activeview", "Active recognition with CLIP.", COMMANDS, arguments)

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(logging.Filter("activeview"))
    try:
        import_module(f"activeview.cli.{command}").main(arguments[1:])
    except (ActiveViewError, OSError) as error:
        sys.exit(f"activeview {command}: {error}")
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH] or type(error).__name__
        sys.exit(
            f"activeview {command}: out of memory ({cause}): free some memory or use smaller "
            "settings, then repeat the command"
        )
    except KeyboardInterrupt:
        print(f"activeview {command}: interrupted; repeat the command to go on", file=sys.stderr)
        sys.exit(130)
