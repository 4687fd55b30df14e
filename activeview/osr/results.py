"""From each photo's scores to figures pooled over seeds, as JSON and as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from activeview.markdown import markdown_table
from activeview.osr.metrics import accuracy, auroc, fpr95, oscr
from activeview.osr.scores import Scored

Report = dict[str, Any]
Scores = Mapping[str, Scored]

FORMAT_VERSION = 1
_COLUMNS = {"unknown": ("auroc", "oscr", "fpr95"), "ood": ("auroc", "fpr95")}


def figures(
    known: Scores,
    labels: np.ndarray,
    others: Mapping[str, Mapping[str, Scores]],
    thresholds: Mapping[str, float],
) -> Report:
    """One run's figures for each score. `others` holds the unknown and the ood sets, by name."""

    def accepted(name: str, scored: Scored) -> dict[str, float]:
        if name not in thresholds:
            return {}
        return {"accepted": float(np.mean(scored.score >= thresholds[name]))}

    def against(name: str, unknown: Scored) -> dict[str, float]:
        score, predicted = known[name]
        return {
            "auroc": auroc(score, unknown.score),
            "oscr": oscr(score, predicted == labels, unknown.score),
            "fpr95": fpr95(score, unknown.score),
        } | accepted(name, unknown)

    return {
        name: {"accuracy": accuracy(scored.label, labels)}
        | accepted(name, scored)
        | {
            kind: {title: against(name, scores[name]) for title, scores in sets.items()}
            for kind, sets in others.items()
        }
        for name, scored in known.items()
    }


def pooled(seeds: Sequence[Any]) -> Report:
    """Reports of one shape as one, with each figure's mean and standard deviation over them."""
    if isinstance(seeds[0], dict):
        return {key: pooled([seed[key] for seed in seeds]) for key in seeds[0]}
    spread = float(np.std(seeds, ddof=1)) if len(seeds) > 1 else None
    return {"mean": float(np.mean(seeds)), "std": spread, "by_seed": list(seeds)}


def table(report: Report) -> str:
    """A report's percentages as Markdown."""
    counts = report["photos"]
    sizes = [f"{counts['known']:,} known"]
    sizes += [f"{count:,} {name}" for kind in _COLUMNS for name, count in counts[kind].items()]
    heading = (
        f"{report['source']['data']}: {len(report['classes']):,} known classes. Test photos: "
        f"{', '.join(sizes)}.\nFigures are percentages; ± is the standard deviation over seeds."
    )
    if any((excluded := report.get("excluded", {})).values()):
        heading += (
            f"\nExcluded: {excluded['trained']:,} photo(s) that a run was trained or calibrated "
            f"on, and {excluded['known']:,} unknown or ood photo(s) identical to a known one."
        )
    kinds = [kind for kind in _COLUMNS if kind == "unknown" or counts[kind]]
    parts = [heading, *(markdown_table(_rows(report, kind)) for kind in kinds if report["results"])]
    if direct := report["direct"]:
        right = "-" if direct["accuracy"] is None else f"{direct['accuracy']:.1%}"
        parts.append(
            f"{direct['model']} as a classifier, on {direct['photos']:,} known photos: "
            f"{direct['in_vocabulary']:.1%} of its answers name one class, and {right} of those "
            f"are right ({direct['overall_accuracy']:.1%} of all)."
        )
    return "\n\n".join(parts)


def _rows(report: Report, kind: str) -> list[list[str]]:
    sets = report["photos"][kind]
    columns = [(name, metric) for metric in _COLUMNS[kind] for name in sets]
    first = ["Accuracy"] * (kind == "unknown")
    rows = [["Model", "Score", *first, *(f"{metric.upper()} {name}" for name, metric in columns)]]
    for title, scores in report["results"].items():
        if (seeds := len(report["runs"].get(title, ()))) > 1:
            title = f"{title} ({seeds} seeds)"
        for at, (score, found) in enumerate(scores.items()):
            cells = [found["accuracy"]] * len(first)
            cells += [found[kind][name][metric] for name, metric in columns]
            name = score if score == "energy" else score.upper()
            rows.append(["" if at else title, name, *map(_cell, cells)])
    return rows


def _cell(figure: Report) -> str:
    spread = "" if figure["std"] is None else f" ± {100 * figure['std']:.1f}"
    return f"{100 * figure['mean']:.1f}{spread}"
