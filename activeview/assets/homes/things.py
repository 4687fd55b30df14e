"""The starter objects that belong in a home: the part that each plays, and in which rooms."""

from functools import cache
from typing import NamedTuple

from activeview.assets.starter import starter_rows

MIN_TARGET_SIDE = 0.25


class Thing(NamedTuple):
    key: str
    class_name: str
    split: str
    size: tuple[float, float, float]  # width, height and depth in metres
    role: str
    rooms: str
    lift: float  # above the floor, for what hangs on a wall
    top: float  # the height of a surface that takes small things, or 0

    @property
    def is_target(self) -> bool:
        return self.role not in ("window", "door") and max(self.size) >= MIN_TARGET_SIDE


DRY = "living dining bedroom study"
MOST = f"{DRY} kitchen"
ANY = f"{MOST} bathroom"

# `wall` stands with its back to one, `floor` stands anywhere, `small` stands on a surface,
# `unit` and `upper` make a kitchen run, and the other roles have a place in one of the groups.
_CLASSES = {
    ("armchair", DRY): "armchair",
    ("bed", "bedroom"): "bed",
    ("chair", MOST): "chair",
    ("desk", "study bedroom living"): "desk",
    ("door", "living dining kitchen"): "door",
    ("floor", ANY): "potted plant",
    ("floor", DRY): "backpack, bench, guitar, ladder, stroller, suitcase, wheelchair",
    ("floor", MOST): "cat, dog, person",
    ("floor", "bedroom living"): "shoe, skateboard",
    ("floor", "kitchen bathroom study"): "trash can",
    ("floor", "study bedroom"): "treadmill",
    ("small", DRY): "candle, clock, hat, headphones, helmet, lamp, laptop, loudspeaker, vase",
    ("small", "bedroom living"): "airplane, teddy bear",
    ("small", "kitchen"): "blender, coffee maker, microwave, toaster",
    ("small", "kitchen dining"): "bottle, bowl, drinking glass, mug, teapot",
    ("small", "study bedroom"): "camera, drill, fan, hammer, keyboard, printer",
    ("sofa", "living study bedroom"): "sofa",
    ("stool", "kitchen dining"): "stool",
    ("table", "dining kitchen study"): "table",
    ("television", "living bedroom"): "television",
    ("unit", "kitchen"): "refrigerator, stove",
    ("wall", ANY): "radiator",
    ("wall", DRY): "bookshelf, cabinet",
    ("wall", "bathroom"): "bathtub, sink, toilet, washing machine",
    ("wall", "kitchen dining"): "barrel, fire extinguisher",
    ("wall", "living dining"): "fireplace, piano",
    ("wall", "study"): "bicycle",
    ("window", ANY): "window",
}
# Objects that differ from the rest of their class, by the key's last part where that is unique.
_OBJECTS = {
    ("armchair", DRY): "leaf_chair ext_chair",
    ("ceiling", MOST): (
        "lamp2 saloon_lamp hangingLight hanging-restaurant-light ceiling-lamp ceilingFan"
    ),
    ("coffee", "living study"): (
        "living_room_table saloon_table coffeeTable coffee-table2 coffee_table rattanTable "
        "table_wood_and_iron ext_table children_table"
    ),
    ("desk", "study bedroom"): (
        "wooden_office_pear_table wooden_office_teak_table table-on-trestles folding-table "
        "wooden_office_pear_table_rect"
    ),
    ("floor", DRY): (
        "pedestal-vase-lamp living_lamp speaker3 vase5 green_stool BlendSwap-CC-0/foldingChair "
        "childChair children_chair"
    ),
    ("office", "study bedroom"): "office-chair kids_desk_chair office_chair",
    ("side", MOST): "cafe_set_mota_table cafe-table bar_table table3 cafe_set_tonon_table",
    ("small", ANY): (
        "augalas littlePlant BlendSwap-CC-BY/decorativePlant succulentPlant bonsai-tree"
    ),
    ("small", "bathroom"): (
        "spray-bottle com_bath com_bath2_jabon_pijo medicoscopia_bottle medicoscopia_bottle2"
    ),
    ("small", "kitchen"): "oven stove",
    ("unit", "kitchen"): (
        "drawersCabinet highCabinet lowerCabinet kitchenDrawersCabinet kitchenLowerCabinet "
        "kitchenSmallLowerCabinet kitchenSink"
    ),
    ("upper", "kitchen"): (
        "glassDoorCabinet smallUpperCabinet upperCabinet kitchenGlassDoorCabinet "
        "kitchenSmallUpperCabinet kitchenUpperCabinet"
    ),
    ("wall", DRY): "cuckooClock wall-flat-tv concrete-bench painted-bench",
    ("wall", "bathroom"): "bathroomRadiator radiatorAndTowels",
    ("wall", "bedroom"): "wardrobe wardrobe2 wardrobe1 wardrobeWithSlidingDoors",
    ("wall", "kitchen"): "doubleOven",
    # For outdoors, or arched where the openings are square.
    ("", ""): (
        "jacuzzi littlebank wood_bank ficusTree park-trashcan residential-trashcan screen-door "
        "window_2x3_arched window_2x4_arched window_4x3_arched"
    ),
}
_LIFTS = {
    "cuckooClock": 1.3,
    "wall-flat-tv": 1.0,
    "bathroom1": 0.35,
    "bathroom3": 0.55,
    "bathroom4": 0.55,
    "small_lavatory": 0.65,
    "radiator1": 0.15,
    "bathroomRadiator": 0.5,
    "modernRadiator": 0.15,
    "radiatorAndTowels": 0.3,
}
_FLAT_TOPS = (
    "drawersCabinet lowerCabinet kitchenDrawersCabinet kitchenLowerCabinet "
    "kitchenSmallLowerCabinet dresserWithDrawers filing-cabinet shelves "
    "clothes_washing_machine dryer_machine"
)
# Tops that lie below the object's height, or at 0 are too uneven or cut away to hold things.
_TOPS = {
    "coffee-table2": 0.471,
    "children_table": 0.443,
    "kitchenDrawersCabinet": 0.83,
    "kitchenLowerCabinet": 0.83,
    "kitchenSmallLowerCabinet": 0.83,
    "living_room_table": 0.0,
    "wooden_office_pear_table": 0.0,
    "wooden_office_teak_table": 0.0,
    "desk": 0.0,
    "custom-desk": 0.0,
}


@cache
def things_of(split: str) -> tuple[Thing, ...]:
    by_class = {name: use for use, names in _CLASSES.items() for name in names.split(", ")}
    by_key = {name: use for use, names in _OBJECTS.items() for name in names.split()}
    rows = [row for row in starter_rows() if row["split"] == split]
    things = []
    for row in rows:
        name = row["key"].rpartition("/")[2]
        use = by_key.get(row["key"]) or by_key.get(name)
        role, rooms = use or by_class.get(row["class"], ("", ""))
        # People who sit were posed for seats that are not here.
        if not role or row["name"].startswith("Sitting"):
            continue
        w, h, d = (
            round(float(row[f"{side}_cm"]) / 100, 4) for side in ("width", "height", "depth")
        )
        flat = role in ("table", "coffee", "side", "desk") or name in _FLAT_TOPS.split()
        top = _TOPS.get(name, h if flat else 0.0)
        lift = _LIFTS.get(name, 0.0)
        things.append(Thing(row["key"], row["class"], split, (w, h, d), role, rooms, lift, top))
    return tuple(things)
