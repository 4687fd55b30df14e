"""From each object's scores to figures with intervals, as JSON and as a table."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from activeview.analysis.exclusions import describe_exclusions
from activeview.analysis.scoring import Scores
from activeview.markdown import markdown_table

Report = dict[str, Any]

FORMAT_VERSION = 1
GROUPS = ("base", "novel", "open")
_RESAMPLES = 2000


def summarise(
    named_scores: Iterable[tuple[str, Scores]],
    labels: np.ndarray,
    base_count: int,
    models: np.ndarray,
    subject: str,
) -> Report:
    """Scores of one name are pooled as seeds. `subject` is compared with each other name."""
    by_name = defaultdict(list)
    for name, scores in named_scores:
        by_name[name].append(scores)
    others = [name for name in by_name if name != subject]
    is_base = labels < base_count
    groups = dict(zip(GROUPS, [is_base, ~is_base, is_base | ~is_base], strict=True))

    results: Report = {name: dict.fromkeys(GROUPS) for name in by_name}
    differences: Report = {f"{subject} - {name}": dict.fromkeys(GROUPS) for name in others}
    for group, chosen in groups.items():
        if not chosen.any():
            continue
        top1 = {
            name: np.mean([scores.top1[chosen, -1] for scores in seeds], axis=0)
            for name, seeds in by_name.items()
        }
        resampled = dict(
            zip(top1, _resampled_means(np.stack([*top1.values()]), models[chosen]), strict=True)
        )
        for name, seeds in by_name.items():
            figures = _figures(seeds, chosen, labels[chosen])
            results[name][group] = figures | {"interval": _interval(resampled[name])}
        for name in others:
            differences[f"{subject} - {name}"][group] = {
                "top1": float((top1[subject] - top1[name]).mean()),
                "interval": _interval(resampled[subject] - resampled[name]),
            }
    counts = {group: int(chosen.sum()) for group, chosen in groups.items()}
    return {"objects": counts, "subject": subject, "results": results, "differences": differences}


def _figures(seeds: list[Scores], chosen: np.ndarray, labels: np.ndarray) -> Report:
    top1, top3, hit, views = (np.stack(part)[:, chosen] for part in zip(*seeds, strict=True))
    final = top1[..., -1]
    return {
        "top1": float(final.mean()),
        "top3": float(top3.mean()),
        "hit_rate": float(hit.mean()),
        "views": float(views.mean()),
        "class_mean_top1": float(np.mean([final[:, labels == c].mean() for c in set(labels)])),
        "top1_by_step": top1.mean(axis=(0, 1)).tolist(),
        "top1_by_seed": final.mean(axis=1).tolist(),
    }


def _resampled_means(values: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(methods, objects) to (methods, resamples). Copies of a model are drawn together."""
    numbers = {model: at for at, model in enumerate(dict.fromkeys(models))}
    rng, owners = np.random.default_rng(0), [numbers[model] for model in models]
    sums, sizes = np.array([np.bincount(owners, row) for row in values]), np.bincount(owners)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    return np.column_stack([sums[:, drawn].sum(axis=1) / sizes[drawn].sum() for drawn in draws])


def _interval(resampled: np.ndarray) -> list[float]:
    return np.quantile(resampled, [0.025, 0.975]).tolist()


def table(report: Report) -> str:
    """A report's percentages as Markdown, which reads well in a terminal too."""
    return "\n\n".join(["\n".join(heading(report)), *map(markdown_table, tables(report).values())])


def tables(report: Report) -> dict[str, list[list[str]]]:
    """Those of accuracy, steps, leads and unknown that have any figures. Each has a header row."""
    settings, results = report["settings"], report["results"]
    subject, stops = report["subject"], settings["stop"]
    groups_shown = (f"{group.title()} top-1 / top-3" for group in GROUPS)
    accuracy = [["Method", *groups_shown, "Class mean", "Hit rate", *["Views"] * stops]]
    by_step = [["Open top-1 after view", *map(str, range(1, settings["views"] + 1))]]
    for name, groups in results.items():
        shown, every = marked(name, report), groups["open"]
        pairs = (f"{f['top1']:.1%} / {f['top3']:.1%}" if f else "-" for f in groups.values())
        shares = (f"{every[key]:.1%}" for key in ("class_mean_top1", "hit_rate"))
        accuracy.append([shown, *pairs, *shares, *[f"{every['views']:.2f}"] * stops])
        by_step.append([shown, *(f"{value:.1%}" for value in every["top1_by_step"])])
    leads = [[f"Top-1 lead of {subject} over", *(f"{g.title()} [95% interval]" for g in GROUPS)]]
    for pair, groups in report["differences"].items():
        leads.append([pair.removeprefix(f"{subject} - "), *map(_lead, groups.values())])
    made = {
        "accuracy": accuracy,
        "steps": by_step,
        "leads": leads,
        "unknown": _unknown_rows(report),
    }
    return {name: rows for name, rows in made.items() if len(rows) > 1}


def heading(report: Report) -> list[str]:
    """Sentences that say what was evaluated."""
    settings, counts, subject = report["settings"], report["objects"], report["subject"]
    task = {
        "grid": f"grid at occlusion {settings['occlusion']:g}"
        + " by a solid" * (settings["occluder"] == "solid"),
        "orbit": "orbit",
        "navigate": f"navigate with the {settings['box']} box",
    }[settings["env"]]
    lines = [
        f"{settings['data']}, {settings['split']} split, {task}: "
        f"{counts['base']:,} base and {counts['novel']:,} novel objects, "
        f"{len(report['vocabulary']):,} names, {settings['starts']} episode(s) an object."
    ]
    if settings.get("limit"):
        lines.append(
            f"The objects are a sample of at most {settings['limit']:,}, drawn evenly over the "
            f"classes with seed {settings['seed']}."
        )
    if len(seeds := report["results"][subject]["open"]["top1_by_seed"]) > 1:
        lines.append(f"Open top-1 of {subject} by seed: {', '.join(f'{s:.1%}' for s in seeds)}.")
    if report["left_out"]:
        lines.append(
            f"Left out: {len(report['left_out']):,} object(s) that cannot be drawn or seen."
        )
    if exclusions := describe_exclusions(report.get("excluded", {})):
        lines.append(exclusions)
    if precisions := report.get("precisions"):
        lines.append(f"Precision of the image features: {', '.join(precisions)}.")
    for name, values in report.get("changed_settings", {}).items():
        lines.append(
            f"Evaluated with {name} {values['evaluation']}, but trained with {values['training']}."
        )
    if "unknown" in report:
        lines.append(f"{counts['unknown']:,} more objects are of unknown classes.")
    return [*lines, *report.get("notes", [])]


def _unknown_rows(report: Report) -> list[list[str]]:
    """Every score of the subject, and the first of each other method."""
    shares = {
        "fpr95": "FPR95",
        "accuracy": "Accuracy",
        "known_accepted": "Known accepted",
        "unknown_rejected": "Unknown rejected",
    }
    rows = [["Method: unknown score", "AUROC, first view", "AUROC", "OSCR", *shares.values()]]
    for name, scores in report.get("unknown", {}).items():
        for score, figures in list(scores.items())[: None if name == report["subject"] else 1]:
            spreads = (_with_spread(figures[f"{key}_by_seed"]) for key in ("auroc", "oscr"))
            rest = (f"{figures[key]:.1%}" if key in figures else "-" for key in shares)
            first = f"{figures['auroc_by_step'][0]:.1%}"
            rows.append([f"{marked(name, report)}: {score}", first, *spreads, *rest])
    return rows


def marked(name: str, report: Report) -> str:
    return name + " (privileged)" * (name in report["privileged"])


def _with_spread(seeds: list[float]) -> str:
    spread = f" \N{PLUS-MINUS SIGN} {100 * np.std(seeds, ddof=1):.1f}" if len(seeds) > 1 else ""
    return f"{np.mean(seeds):.1%}{spread}"


def _lead(difference: Report | None) -> str:
    if difference is None:
        return "-"
    lead, low, high = 100 * np.array([difference["top1"], *difference["interval"]])
    return f"{lead:+.1f} [{low:+.1f}, {high:+.1f}]"
