import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from activeview.lettering import lettering


def drawn(text):
    with lettering([text], {"font.size": 30}):
        figure = Figure((2, 1))
        figure.text(0.1, 0.3, text)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def test_chinese_names_get_their_own_letters_rather_than_like_boxes(caplog):
    if not any(FT2Font(font).get_char_index(ord("椅")) for font in font_manager.findSystemFonts()):
        pytest.skip("needs a Chinese font")
    assert (drawn("椅子") != drawn("桌子")).any()
    assert not caplog.records


@pytest.mark.filterwarnings("error")
def test_letters_that_no_font_has_are_named_once_with_the_remedy(caplog, monkeypatch, tmp_path):
    (tmp_path / "damaged.ttf").write_text("no font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "damaged.ttf")])
    assert (drawn("床") == drawn("灯")).all()
    drawn("床")
    assert ["床" in one.message and "install" in one.message for one in caplog.records] == [1, 0]
