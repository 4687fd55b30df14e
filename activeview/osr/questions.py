"""What is put to a multimodal model, and the cache of what it answered."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image
from tqdm import tqdm

from activeview.errors import CacheError, require_choice, require_range
from activeview.perception.cache import cache_folder
from activeview.perception.clip import PRECISIONS

DEFAULT_MODEL = "Qwen/Qwen3-VL-2B-Instruct"
PICTURE_SIDE = 512  # larger pictures are shrunk to this, since models spend tokens by the pixel
# In the cache's name. Raise it when the same question would get another answer.
ANSWERS_VERSION = 1


class Pictures(Protocol):
    """Photos or rendered views, read on demand. `labels` index a list of classes."""

    @property
    def labels(self) -> np.ndarray: ...

    def read(self, at: int) -> Image.Image: ...


@dataclass(frozen=True)
class Question:
    text: str
    max_tokens: int
    example: tuple[str, str] | None = None  # a question and its answer, shown first
    opening: str = ""  # the answer is started for the model
    seed: str | None = None  # None takes the likeliest token instead of sampling


class Interview(NamedTuple):
    """Questions about one picture, or about none."""

    picture: int | None
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class ModelSettings:
    model: str = DEFAULT_MODEL
    """The name or folder of an image-text-to-text chat model that transformers has built in."""
    precision: str = "auto"
    """fp32, bf16 or fp16. auto takes the fastest on a CPU, and the weights' own on a GPU."""
    device: str = "auto"
    """Where torch computes: auto, cpu, cuda or cuda:N."""
    batch: int = 32
    """How many answers are written at once. Lower it if memory runs out."""

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, PRECISIONS)
        require_range("batch", self.batch, 1, 4096)


def ask(
    settings: ModelSettings, interviews: Sequence[Interview], pictures: Pictures | None
) -> list[list[str]]:
    """Each interview's answers. Only those not yet cached are written, and each batch is kept.

    The interviews have equally many questions, and either all have a picture or none has.
    """

    def read(at: int) -> Image.Image | None:
        number = interviews[at].picture
        return None if pictures is None or number is None else _shrunk(pictures.read(number))

    model = [_model_identity(settings.model), settings.precision]
    keys = []
    for at in tqdm(range(len(interviews)), "Reading pictures", leave=False, delay=2):
        asked = [*model, _pixel_digest(read(at))]
        keys.append([_digest([*asked, asdict(question)]) for question in interviews[at].questions])
    known = _recall([key for row in keys for key in row])
    if waiting := [at for at, row in enumerate(keys) if any(key not in known for key in row)]:
        from activeview.osr.describer import Describer

        describer = Describer(settings)
        lacking = {key for row in keys for key in row} - set(known)
        with tqdm(total=len(lacking), desc="Asking", unit="answer") as bar:
            for batch in np.array_split(waiting, -(-len(waiting) // settings.batch)):
                answer = describer.looking_at([image for at in batch if (image := read(at))])
                for turn, column in enumerate(zip(*(keys[at] for at in batch), strict=True)):
                    if lacking.intersection(column):
                        texts = answer([interviews[at].questions[turn] for at in batch])
                        _remember(list(zip(column, texts, strict=True)))
                        bar.update(len(lacking.intersection(column)))
                        lacking.difference_update(column)
        known = _recall([key for row in keys for key in row])
    return [[known[key] for key in row] for row in keys]


def _shrunk(image: Image.Image) -> Image.Image:
    image = image.convert("RGB")
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    return image


def _pixel_digest(image: Image.Image | None) -> str | None:
    return f"{image.size} {hashlib.sha256(image.tobytes()).hexdigest()}" if image else None


def _model_identity(name: str) -> object:
    """A folder's weights can be trained further under the same name."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return name
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _recall(keys: Sequence[str]) -> dict[str, str]:
    query = "SELECT key, text FROM answers WHERE key = ?"
    with _answers() as answers:
        return dict(row for key in keys for row in answers.execute(query, (key,)))


def _remember(rows: Sequence[tuple[str, str]]) -> None:
    with _answers() as answers:
        answers.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)


@contextmanager
def _answers() -> Iterator[sqlite3.Connection]:
    """One transaction, so a crash or a full disk costs at most the batch in hand."""
    path = cache_folder() / f"answers-v{ANSWERS_VERSION}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as answers, answers:
            answers.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, text TEXT)")
            yield answers
    except (OSError, sqlite3.OperationalError) as error:
        raise CacheError(
            f"cannot use the cached answers in {path}: {error}. What it holds is safe: free some "
            "space or point ACTIVEVIEW_CACHE at a writable folder, then run again"
        ) from error
    except sqlite3.DatabaseError as error:
        raise CacheError(f"{path} is damaged ({error}): delete it to ask afresh") from error
