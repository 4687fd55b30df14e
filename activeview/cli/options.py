"""From arguments to a command's dataclass."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import tyro

from activeview.assets.catalogue import join_names
from activeview.assets.datasets import data_source
from activeview.assets.starter import FULL, SMALL
from activeview.class_lists import LIST_SUFFIXES, read_names
from activeview.envs.settings import EnvSettings
from activeview.errors import SettingError

Options = TypeVar("Options")
Split = Literal["train", "val", "test", "all"]

_CLASS_LISTS = {"--classes", "--known"} | {
    f"--{kind}{dash}classes" for kind in ("base", "extra", "unknown") for dash in "-_"
}
_PATH_PREFIXES = ("/", "./", "../", "~/", ".\\", "..\\")
_RULES = tyro.constructors.ConstructorRegistry()


@_RULES.primitive_rule
def _names_as_one_argument(
    field: tyro.constructors.PrimitiveTypeInfo,
) -> tyro.constructors.PrimitiveConstructorSpec | None:
    """Class lists have commas between, so that they cannot swallow a run's name."""
    if Sequence[str] not in getattr(field.type, "__args__", ()):
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="NAMES",
        instance_from_str=lambda words: words[0],
        is_instance=lambda value: True,
        str_from_instance=lambda value: [str(value)],
    )


def parse(
    kind: type[Options], command: str, arguments: Sequence[str], default: Options | None = None
) -> Options:
    words: list[str] = []
    for word in arguments:
        if words and words[-1] in ("--up", "--front"):  # -y would pass for an option
            words[-1] += f"={word}"
        elif words and words[-1] in _CLASS_LISTS:
            words.append(_expand_class_list(word))
        elif (option := word.partition("="))[0] in _CLASS_LISTS and option[1]:
            words.append(f"{option[0]}={_expand_class_list(option[2])}")
        else:
            words.append(word)
    return tyro.cli(
        kind,
        prog=f"activeview {command}",
        args=words,
        default=tyro.MISSING_NONPROP if default is None else default,
        config=(tyro.conf.OmitArgPrefixes,),
        registry=_RULES,
    )


def _expand_class_list(argument: str) -> str:
    """Replace a path with the names in that file, so that a run keeps the names and not a path."""
    path = os.path.expanduser(argument)
    if argument.lower().endswith(LIST_SUFFIXES) or argument.startswith(_PATH_PREFIXES):
        return join_names(read_names(Path(path)))
    if argument.isdecimal() or not os.path.isfile(path):
        return argument
    if argument == Path(argument).stem:
        raise SettingError(
            f"{argument} is both a file and a class name: write ./{argument} for the file, or "
            f'"{argument}," for the class'
        )
    return join_names(read_names(Path(path)))


def parse_with_run(kind: type[Options], command: str, arguments: Sequence[str]) -> Options:
    """For options with `run` or `runs`, and an `environment` that the first run gives defaults."""
    make: Any = kind
    typed: Any = parse(kind, command, arguments, make(environment=Unchecked()))
    run = next(iter(typed.runs), None) if hasattr(typed, "runs") else typed.run
    return parse(kind, command, arguments, make(environment=inherited_env(run, typed.environment)))


@dataclass(frozen=True)
class Unchecked(EnvSettings):
    """For a first pass over the options, which are not whole until a run's settings join them."""

    def __post_init__(self) -> None:
        pass


def inherited_env(run: Path | None, typed: EnvSettings) -> EnvSettings:
    """The run's settings, as defaults under the options that were `typed`."""
    if run is None:
        return EnvSettings(env=typed.env)
    from activeview.agents.runs import RunConfig, run_folder

    trained = RunConfig.read(run_folder(run)).safe_env()
    if typed.data is None or data_source(typed.data) == trained.data:
        return trained
    if (trained.up or trained.front) and not (typed.up or typed.data in (FULL, SMALL)):
        raise SettingError(
            f"{run} was trained with up {trained.up} and front {trained.front}, which may not "
            f"suit {typed.data}: give --up, and --front if need be"
        )
    return replace(trained, up=None, front=None)
