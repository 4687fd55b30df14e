"""How many objects each class has (Figures 1 and 2)."""

from collections import Counter

from activeview.analysis.studies.figures import class_bars
from activeview.analysis.studies.folder import Result, Row
from activeview.analysis.studies.scope import Scope

_SPLITS = ("train", "val", "test", "unlisted")


def counts(scope: Scope) -> Result:
    """Of every split, from the listing alone."""
    world = scope.world()
    found = Counter((item.class_name, item.split) for item in world.source.catalogue.items)
    studied, base = (
        Counter(item.class_name for item in world.items),
        world.vocabulary[: world.base_count],
    )
    rows: list[Row] = [
        {
            "class": name,
            "kind": "base" if name in base else "novel",
            "objects": sum(found[name, split] for split in _SPLITS),
            **{split: found[name, split] for split in _SPLITS},
            "studied": studied[name],
        }
        for name in (studied if scope.settings.classes else {name for name, _ in found})
    ]
    rows.sort(key=lambda row: (row["kind"], -row["objects"], row["class"]))
    totals = {split: total for split in _SPLITS if (total := sum(row[split] for row in rows))}
    summary = f"{sum(totals.values()):,} objects of {len(rows):,} class(es): " + ", ".join(
        f"{total:,} {split}" for split, total in totals.items()
    )
    series = {split: split for split in totals}
    return Result(rows, class_bars("Objects of each class", {summary: rows}, series, True), summary)
