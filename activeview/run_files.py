"""What the run folders of agents and of open-set models share: a lock, checkpoints, a history."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from activeview.errors import RunError
from activeview.writing import write_whole

METRICS, CHECKPOINT, WEIGHTS = "metrics.csv", "checkpoint.safetensors", "weights.safetensors"
_LOCK = ".lock"
_OF_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RuntimeError, SafetensorError)

Tensors = dict[str, torch.Tensor]
History = list[dict[str, float]]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _OF_DAMAGE as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise RunError(
            f"{path} is damaged ({cause}): copy it again, or train into a new folder"
        ) from error


def lock(folder: Path) -> AbstractContextManager[object]:
    """Make the folder, and keep other training out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / _LOCK).acquire(0)
    except Timeout:
        raise RunError(f"another process is training in {folder}: choose another --out") from None


def differences(ours: Mapping[str, object], theirs: Mapping[str, object]) -> dict[str, str]:
    return {
        name: f"{name} {ours[name]!r}, not {theirs[name]!r}"
        for name in ours
        if ours[name] != theirs[name]
    }


def require_same_run(folder: Path, differing: Mapping[str, str]) -> None:
    if differing:
        raise RunError(
            f"{folder} holds a run with {'; '.join(differing.values())}: "
            "choose another --out, or repeat that run's settings to resume it"
        )


def require_absent(folder: Path, *names: str) -> None:
    if any((folder / name).exists() for name in names):
        raise RunError(f"{folder} holds files that a run would overwrite: choose another --out")


def require_finished(folder: Path) -> None:
    if not (folder / WEIGHTS).exists():
        raise RunError(f"{folder} has not finished: repeat its train command to resume it")


def write(path: Path, content: bytes | str) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        raise RunError(
            f"cannot write {path} ({error.strerror}): make room or allow writing there, then "
            "repeat the command to resume"
        ) from error


def serialised(tensors: Tensors, **metadata: str) -> bytes:
    """Safetensors, with a checksum: the format alone would not notice a changed byte."""
    tensors = {name: value.contiguous().cpu() for name, value in tensors.items()}
    return save(tensors, metadata | {"sha256": _checksum(tensors)})


def load_tensors(path: Path) -> Tensors:
    """Files from before the checksum can only be checked for numbers that are not finite."""
    with reading(path), safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if stored := (file.metadata() or {}).get("sha256"):
            if stored != _checksum(tensors):
                raise ValueError("its checksum does not match")
        elif not all(tensors[name].isfinite().all() for name in tensors.keys() - {"history"}):
            raise ValueError("it holds numbers that are not finite")
    return tensors


def _checksum(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def state_of(agent: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> Tensors:
    tensors = {f"agent/{name}": value for name, value in agent.state_dict().items()}
    for at, optimiser in enumerate(optimisers):
        for parameter, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{at}/{parameter}/{name}": value for name, value in moments.items()}
    return tensors


def restore_state(
    agent: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer], tensors: Tensors
) -> None:
    groups: dict[str, Tensors] = defaultdict(dict)
    for key, value in tensors.items():
        group, name = key.rsplit("/", 1)
        groups[group][name] = value
    agent.load_state_dict(groups["agent"])
    for at, optimiser in enumerate(optimisers):
        saved = optimiser.state_dict()
        saved["state"] = {n: groups[f"{at}/{n}"] for n in saved["param_groups"][0]["params"]}
        optimiser.load_state_dict(saved)


def save_checkpoint(folder: Path, state: Tensors, history: History) -> None:
    names = list(history[0])
    rows = [[metrics.get(name, math.nan) for name in names] for metrics in history]
    tensors = state | {"history": torch.tensor(rows, dtype=torch.float64)}
    write(folder / CHECKPOINT, serialised(tensors, columns=json.dumps(names)))
    lines = (",".join(f"{value:.{6 if value % 1 else 15}g}" for value in row) for row in rows)
    write(folder / METRICS, "\n".join([",".join(names), *lines, ""]))


def resume(folder: Path, restore: Callable[[Tensors], None]) -> History:
    """Hand the checkpoint's state, if there is one, to `restore`. Gives the history so far."""
    checkpoint = folder / CHECKPOINT
    if not checkpoint.exists():
        return []
    tensors = load_tensors(checkpoint)
    with reading(checkpoint), safe_open(checkpoint, "pt") as file:
        names, rows = json.loads(file.metadata()["columns"]), tensors.pop("history").tolist()
        restore(tensors)
        return [dict(zip(names, row, strict=True)) for row in rows]


def finish(folder: Path, weights: Tensors) -> None:
    write(folder / WEIGHTS, serialised(weights))
    (folder / CHECKPOINT).unlink()
