"""Why a sample is not quite of a class: where its attributes depart from the prototype."""

from typing import NamedTuple

import numpy as np

from activeview.osr.attribute_set import AttributeSet

_PRESENT = 0.5


class Reasons(NamedTuple):
    """Names of attributes with their probabilities, those furthest from the prototype first."""

    missing: dict[str, float]  # the class has them, and the sample seems not to
    unexpected: dict[str, float]  # the sample seems to have them, and the class does not
    matching: dict[str, float]  # both have them


def reasons(probabilities: np.ndarray, label: int, attributes: AttributeSet) -> Reasons:
    """From one sample's attribute probabilities, against the class at `label` in `attributes`."""
    expected, seen = attributes.prototypes[label], probabilities >= _PRESENT
    furthest = np.argsort(-np.abs(probabilities - expected), kind="stable")
    return Reasons(
        *(
            {attributes.names[at]: float(probabilities[at]) for at in furthest if chosen[at]}
            for chosen in (expected & ~seen, seen & ~expected, expected & seen)
        )
    )
