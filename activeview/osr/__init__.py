"""Open-set recognition with attributes. Names load when first used, so metrics need no torch."""

from importlib import import_module
from typing import Any

_NAMES_BY_MODULE = {
    "attribute_set": ("AttributeSet", "open_attributes"),
    "backbones": ("load_backbone",),
    "evaluation": ("evaluate",),
    "explanations": ("explain",),
    "fitting": ("train_heads",),
    "metrics": ("accept_threshold", "accuracy", "auroc", "fpr95", "oscr"),
    "photo_sets": ("load_ood", "load_photo_set"),
    "recogniser": ("load_run",),
    "scores": ("Hierarchy", "Outputs", "all_scores", "energy", "mcas", "mcm", "mls", "msp"),
    "settings": ("PRESETS", "HeadSettings", "Machine", "PhotoSource", "RunSettings"),
    "training": ("train",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
