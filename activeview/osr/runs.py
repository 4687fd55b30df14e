"""An open-set run's folder: JSON, text and safetensors, so that opening one runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from activeview.errors import RunError
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.settings import PhotoSource, RunSettings
from activeview.run_files import reading

FORMAT_VERSION = 1
CONFIG, ATTRIBUTES, PHOTOS = "osr.json", "attribute_set.json", "photos.txt"
CALIBRATION = "calibration.json"
AGENT_CONFIG = "config.json"


@dataclass(frozen=True)
class RunConfig:
    settings: RunSettings
    classes: tuple[str, ...]
    source: PhotoSource
    encoder: str  # the backbone's full name, which changes whenever its features would
    attribute_name: str  # expert, none, or the name of a file
    attribute_digest: str
    photo_digest: str  # of the training and validation photos and their labels

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        if not (folder / CONFIG).is_file():
            hint = "; for an agent's run, leave out `osr`" * (folder / AGENT_CONFIG).is_file()
            raise RunError(f"{folder} is not an open-set run: it has no {CONFIG}{hint}")
        with reading(folder / CONFIG):
            stored = dict(json.loads((folder / CONFIG).read_bytes()))
            if (version := stored.pop("format")) != FORMAT_VERSION:
                raise RunError(f"{folder} has run format {version}: upgrade activeview")
            settings, classes = RunSettings(**stored.pop("settings")), tuple(stored.pop("classes"))
            source = dict(stored.pop("source"))
            splits = source["splits"] and Path(source["splits"])
            photos = PhotoSource(Path(source["data"]), splits, source["known"])
            return cls(settings, classes, photos, **stored)

    def to_json(self) -> str:
        stored = {"format": FORMAT_VERSION, **asdict(self)}
        return json.dumps(stored, indent=2, default=_absolute) + "\n"

    def identity(self) -> dict[str, Any]:
        """What makes a run what it is. Its files may have moved or been renamed."""
        return asdict(self.settings) | {
            "backbone": self.encoder,
            "attributes": self.attribute_digest,
            "classes": digest(json.dumps(self.classes)),
            "photos": self.photo_digest,
        }

    def title(self) -> str:
        """All that sets the experiment apart from its preset, but the seed."""
        settings = self.settings
        parts = [f"{settings.backbone}{' end to end' * settings.end_to_end}", settings.classifier]
        parts.append(
            f"{self.attribute_name} attributes" if self.has_attributes else "no attributes"
        )
        said = ("seed", "backbone", "end_to_end", "classifier")
        parts += [f"{k} {value}" for k, value in settings.departures().items() if k not in said]
        return ", ".join(parts)

    @property
    def has_attributes(self) -> bool:
        return self.attribute_digest != "none"


def trained_photos(folder: Path) -> set[str]:
    """The digests of the photos that the run learnt from or was calibrated on."""
    with reading(folder / PHOTOS):
        return {line.partition(" ")[0] for line in (folder / PHOTOS).read_text().splitlines()}


def attribute_digest(attributes: AttributeSet | None) -> str:
    if attributes is None:
        return "none"
    return digest(json.dumps([attributes.names, attributes.prototypes.tolist()]))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _absolute(path: Path) -> str:
    return str(path.expanduser().resolve())
