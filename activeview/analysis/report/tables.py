"""The page's tables as rows of numbers, which a dashboard can sort and plot."""

import math
from typing import Any

from activeview.analysis.report import heatmaps
from activeview.analysis.report.charts import history
from activeview.analysis.report.gathering import Gatherer
from activeview.analysis.report.page import run_names
from activeview.analysis.results import Report

Rows = list[dict[str, Any]]


def report_tables(report: Report, found: Gatherer) -> dict[str, Rows]:
    """Those that have any rows."""
    results = report["results"]
    tables = {
        "results": _by_pair(results, "method", "group"),
        "differences": _by_pair(report["differences"], "pair", "group"),
        "unknown": _by_pair(report.get("unknown", {}), "method", "score"),
        "steps": [
            {"method": name, "view": view, "top1": top1}
            for name, groups in results.items()
            for view, top1 in enumerate(groups["open"]["top1_by_step"], 1)
        ],
        "views": _views(*heatmaps.view_maps(found)[None]),
        "learning": [
            {"run": name, **dict(zip(columns, map(float, values), strict=True))}
            for name, columns in zip(run_names(report), map(history, report["runs"]), strict=True)
            for values in zip(*columns.values(), strict=True)
        ],
    }
    return {name: rows for name, rows in tables.items() if rows} | class_tables(found)


def class_tables(found: Gatherer) -> dict[str, Rows]:
    classes, vocabulary = heatmaps.true_classes(found), found.world.vocabulary
    accuracy = heatmaps.class_accuracy(found, classes)
    return {
        "classes": [
            {"class": one.name, "kind": one.kind, "objects": one.objects}
            | dict(zip(accuracy.columns, shares, strict=True))
            for one, shares in zip(classes, accuracy.values.tolist(), strict=False)
        ],
        "confusions": [
            {"class": one.name, "answer": heatmaps.answer_name(vocabulary, answer), "episodes": n}
            for one in classes
            for answer, n in one.answers.most_common()
        ],
    }


def _by_pair(figures: Report, outer: str, inner: str) -> Rows:
    return [
        {outer: first, inner: second}
        | {key: value for key, value in values.items() if not isinstance(value, list)}
        | dict(zip(("low", "high"), values.get("interval", ()), strict=False))
        for first, of_first in figures.items()
        for second, values in of_first.items()
        if values
    ]


def _views(top1: heatmaps.Heatmap, moves: heatmaps.Heatmap) -> Rows:
    return [
        {top1.down: row, top1.across: column, "top1": share, "moves": float(moves.values[y, x])}
        for y, row in enumerate(top1.rows)
        for x, column in enumerate(top1.columns)
        if not math.isnan(share := float(top1.values[y, x]))
    ]
