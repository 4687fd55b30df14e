"""The arrays that a user's policy or fusion receives and returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from activeview.errors import SettingError


def copy_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only copy. A view would not do, since torch ignores the read-only flag."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def copy_observation_read_only(observation: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Apply `copy_read_only` to every entry."""
    return {key: copy_read_only(values) for key, values in observation.items()}


def convert_to_array(values: Any, name: str) -> np.ndarray:
    """Return a new numeric array from an array, a sequence, or a torch tensor on any device."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
            tensor = tensor.float()
        values = tensor.numpy()
    try:
        array = np.array(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingError(f"{name} must be an array or a tensor: {error}") from error
    if array.dtype.kind not in "biuf":
        raise SettingError(f"{name} must be real numbers, not {type(values).__name__}")
    return array


def check_weights(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a fusion's weights as a finite array of `shape`, which is (episodes, views)."""
    weights = _check_shape(values, "weights", "(episodes, views)", shape)
    if not np.isfinite(weights).all():
        raise SettingError("a fusion's weights must be finite, but some are NaN or infinite")
    return weights


def check_logits(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a fusion's logits as an array of `shape`. -inf, a probability of 0, is valid."""
    logits = _check_shape(values, "logits", "(episodes, classes)", shape)
    if not (logits < np.inf).all():
        raise SettingError("a fusion's logits must be finite or -inf, but some are NaN or +inf")
    return logits


def _check_shape(values: Any, name: str, axes: str, shape: tuple[int, ...]) -> np.ndarray:
    array = convert_to_array(values, f"a fusion's {name}")
    if array.shape != shape:
        raise SettingError(f"a fusion's {name} must have shape {axes} = {shape}, not {array.shape}")
    return array
