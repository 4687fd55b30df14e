"""A run's answer for one photo, with its reasons."""

from dataclasses import dataclass
from pathlib import Path

from activeview.errors import require_choice
from activeview.osr.photos import unlabelled
from activeview.osr.reasons import Reasons, reasons
from activeview.osr.recogniser import Recogniser
from activeview.osr.scores import all_scores

HEADINGS = {
    "missing": "Missing: the class has them, the photo does not",
    "unexpected": "Unexpected: the photo has them, the class does not",
    "matching": "Matching, the weakest first",
}
NO_REASONS = "This run has no attributes to give as reasons: train one with --attributes."


@dataclass(frozen=True)
class Explanation:
    photo: Path
    nearest: str
    probability: float  # the class head's, of the nearest class
    score_name: str
    score: float
    threshold: float
    reasons: Reasons | None  # None for a run without attributes

    @property
    def known(self) -> bool:
        return self.score >= self.threshold

    @property
    def verdict(self) -> str:
        return f"Known: {self.nearest}" if self.known else f"Unknown; nearest is {self.nearest}"

    @property
    def evidence(self) -> str:
        return (
            f"{self.score_name.upper()} {self.score:.3f} is {'not ' * self.known}below the "
            f"threshold {self.threshold:.3f}. The class's probability is {self.probability:.0%}."
        )

    def text(self, most: int = 8) -> str:
        """With up to `most` attributes of each kind, and the probability of each."""
        lines = [self.verdict, self.evidence]
        if self.reasons is None:
            return "\n".join([*lines, NO_REASONS])
        for kind, found in self.reasons._asdict().items():
            lines.append(f"\n{HEADINGS[kind]} ({len(found)})")
            lines += [f"  {found[name]:4.0%}  {name}" for name in list(found)[:most]]
            if len(found) > most:
                lines.append(f"        and {len(found) - most} more")
        return "\n".join(lines)


def explain(model: Recogniser, photo: str | Path, score: str | None = None) -> Explanation:
    """By `score`; without it by MCAS, or by MSP if the run has no attributes."""
    outputs = model.outputs(unlabelled([Path(photo)]))
    scores = all_scores(outputs, model.hierarchy)
    name = score.lower() if score else next(iter(scores))
    require_choice("this run's score", name, scores)
    value, label = (part.item() for part in scores[name])
    why = None
    if model.attributes is not None and outputs.attributes is not None:
        why = reasons(outputs.attributes[0], label, model.attributes)
    nearest, probability = model.config.classes[label], float(outputs.probabilities[0, label])
    return Explanation(Path(photo), nearest, probability, name, value, model.thresholds[name], why)
