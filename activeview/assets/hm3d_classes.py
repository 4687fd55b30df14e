"""From HM3D's raw object names to the paper's 25 classes."""

from collections.abc import Callable
from pathlib import Path

from activeview.assets.catalogue import class_name
from activeview.sheets import read_columns

# The rows of the official table that name a target. hm3d_data/CREDITS.md has its license.
DEFAULT_CLASS_TABLE = Path(__file__).with_name("hm3d_data") / "targets.tsv"
# In the paper's order, base classes first.
CLASSES = (
    "cabinet", "chair", "cushion", "table", "picture", "appliances", "curtain", "bed", "mirror",
    "chest of drawers",
    "sofa", "tv monitor", "furniture", "counter", "plant", "sink", "clothes", "towel", "stool",
    "shower", "gym equipment", "toilet", "seating", "bathtub", "fireplace",
)  # fmt: skip
BASE_COUNT = 10


def read_class_table(path: Path) -> Callable[[str], str | None]:
    """Return a function from a raw name to its class, or to None if it is not a target.

    The table's optional `category` column has tidied names, which are matched after the raw ones.
    """
    rows = [row.cells for row in read_columns(path, ("raw_category", "mpcat40"), ["category"])]
    table = {class_name(tidied): class_name(name) for _, name, tidied in rows if tidied}
    table |= {class_name(raw.strip('"')): class_name(name) for raw, name, _ in rows}
    return lambda raw: name if (name := table.get(class_name(raw))) in CLASSES else None
