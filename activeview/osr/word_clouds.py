"""Clusters of descriptors as word clouds: kept ones left of a dashed line, dropped ones right."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

from activeview.errors import import_extra
from activeview.osr.clustering import Cluster
from activeview.outputs import write_png

wordcloud = import_extra("wordcloud", "osr")

_KEPT_COLUMNS, _DROPPED_COLUMNS = 3, 2
_CLOUD_WIDTH, _CLOUD_HEIGHT = 220, 110
_GAP, _HEADING, _CAPTION = 20, 44, 38
_CELL_WIDTH, _CELL_HEIGHT = _CLOUD_WIDTH + _GAP, _CAPTION + _CLOUD_HEIGHT + _GAP
_KEPT_INK, _DROPPED_INK, _FAINT = "#17607d", "#a8431e", "#666666"
_FONT = font_manager.findfont("DejaVu Sans")  # ships with matplotlib


def draw_word_clouds(clusters: Sequence[Cluster], path: Path, rows: int = 6) -> None:
    """A PNG. Where `rows` cannot hold all the clusters, an even sample of them is drawn."""
    kept = [cluster for cluster in clusters if not cluster.dropped]
    dropped = sorted((c for c in clusters if c.dropped), key=lambda cluster: cluster.dropped)
    rows = min(rows, max(-(-len(kept) // _KEPT_COLUMNS), -(-len(dropped) // _DROPPED_COLUMNS)))
    divide = _GAP + _KEPT_COLUMNS * _CELL_WIDTH
    size = (divide + _GAP + _DROPPED_COLUMNS * _CELL_WIDTH, _HEADING + rows * _CELL_HEIGHT)
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for top in range(_GAP // 2, sheet.height - _GAP, 14):
        pen.line([(divide, top), (divide, top + 7)], _FAINT, 2)
    for title, members, left, columns, ink in (
        ("Kept", kept, _GAP, _KEPT_COLUMNS, _KEPT_INK),
        ("Dropped", dropped, divide + _GAP, _DROPPED_COLUMNS, _DROPPED_INK),
    ):
        shown = np.linspace(0, len(members) - 1, min(len(members), rows * columns)).round()
        heading = f"{title}: {len(shown)} of {len(members)}"
        pen.text((left, 10), heading, ink, ImageFont.truetype(_FONT, 18))
        for place, at in enumerate(tqdm(shown, "Drawing clouds", leave=False, delay=2)):
            row, column = divmod(place, columns)
            corner = (left + column * _CELL_WIDTH, _HEADING + row * _CELL_HEIGHT)
            sheet.paste(_panel(members[int(at)], ink), corner)
    write_png(path, sheet)


def _panel(cluster: Cluster, ink: str) -> Image.Image:
    panel = Image.new("RGB", (_CLOUD_WIDTH, _CAPTION + _CLOUD_HEIGHT), "white")
    facts = f"WCSS {cluster.wcss:.2f}, in {cluster.owners.sum()}/{len(cluster.owners)}"
    pen = ImageDraw.Draw(panel)
    name = textwrap.shorten(cluster.name, 31, placeholder="\u2026")
    pen.text((0, 0), name, "black", ImageFont.truetype(_FONT, 13))
    caption = f"{facts}: {cluster.dropped}" if cluster.dropped else facts
    pen.text((0, 18), caption, _FAINT, ImageFont.truetype(_FONT, 11))
    words = Counter(word.strip(",") for text in cluster.texts.elements() for word in text.split())
    cloud = wordcloud.WordCloud(
        _FONT,
        _CLOUD_WIDTH,
        _CLOUD_HEIGHT,
        background_color="#f4f4f2",
        color_func=lambda *_, **__: ink,
        max_words=30,
        min_font_size=8,
        max_font_size=44,
        random_state=0,
    )
    telling = {word[:24]: count for word, count in words.items() if word not in wordcloud.STOPWORDS}
    panel.paste(cloud.generate_from_frequencies(telling or words).to_image(), (0, _CAPTION))
    return panel
