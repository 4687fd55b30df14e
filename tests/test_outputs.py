import json

import pytest
from PIL import Image, PngImagePlugin

from activeview.errors import SettingError
from activeview.outputs import (
    ATTRIBUTE_SET,
    HTML_REPORT,
    IMAGE,
    JSON_REPORT,
    PREDICTION_TABLE,
    write_json_report,
    write_output,
    write_png,
)

KINDS = [ATTRIBUTE_SET, HTML_REPORT, IMAGE, JSON_REPORT, PREDICTION_TABLE]
AGENT_KEYS = (
    "format settings runs vocabulary left_out objects subject results differences cautions "
    "privileged"
)
PHOTO_KEYS = "format source classes photos runs results direct"


@pytest.mark.parametrize("kind", KINDS)
def test_write_output_replaces_only_unmodified_output(tmp_path, kind):
    path = tmp_path / "output"
    path.touch()
    write_output(path, "first", kind)
    write_output(path, "second", kind)
    assert path.read_text() == "second"
    path.write_text("second, corrected")
    with pytest.raises(SettingError, match="would be lost"):
        write_output(path, "third", kind)
    assert path.read_text() == "second, corrected"


def test_write_output_other_kind_is_kept(tmp_path):
    write_output(tmp_path / "a.json", "{}", ATTRIBUTE_SET)
    with pytest.raises(SettingError, match="not an unmodified JSON report"):
        write_json_report(tmp_path / "a.json", {"results": {}})
    assert (tmp_path / "a.json").read_text() == "{}"


def test_write_output_symbolic_link_is_written_through(tmp_path):
    link = tmp_path / "link.json"
    target = tmp_path / "elsewhere/target.json"
    link.symlink_to(target)
    for path, value in [(link, 1), (target, 2), (link, 3)]:
        write_json_report(path, {"results": value})
        assert json.loads(target.read_text()) == {"results": value}
    assert link.is_symlink()


def test_write_output_directory_is_rejected(tmp_path):
    with pytest.raises(SettingError, match="not a regular file"):
        write_output(tmp_path, "content", IMAGE)


@pytest.mark.parametrize("keys", ["name results", f"{AGENT_KEYS} comment"])
def test_write_json_report_user_json_with_results_key_is_kept(tmp_path, keys):
    path = tmp_path / "results.json"
    expected = json.dumps({key: {"a": 1} for key in keys.split()}, indent=2) + "\n"
    path.write_text(expected)
    with pytest.raises(SettingError, match="would be lost"):
        write_json_report(path, {})
    assert path.read_text() == expected


@pytest.mark.parametrize("keys", [AGENT_KEYS, f"{AGENT_KEYS} unknown", PHOTO_KEYS])
def test_write_json_report_legacy_report_is_replaced(tmp_path, keys):
    path = tmp_path / "results.json"
    path.write_text(json.dumps(dict.fromkeys(keys.split(), 1), indent=2) + "\n")
    write_json_report(path, {})
    assert path.read_text() == "{}\n"


def test_write_output_legacy_page_is_replaced(tmp_path):
    path = tmp_path / "report.html"
    path.write_text('<head>\n<meta name="generator" content="activeview report, format 1">\n')
    write_output(path, "page", HTML_REPORT)
    assert path.read_text() == "page"


def test_write_png_replaces_legacy_image_but_no_photo(tmp_path):
    legacy_path = tmp_path / "legacy.png"
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Comment", "drawn by activeview")
    Image.new("RGB", (2, 2)).save(legacy_path, pnginfo=metadata)
    for color in ("red", "blue"):
        write_png(legacy_path, Image.new("RGB", (2, 2), color))
    assert Image.open(legacy_path).getpixel((0, 0)) == (0, 0, 255)
    photo_path = tmp_path / "photo.png"
    Image.new("RGB", (2, 2), "white").save(photo_path)
    with pytest.raises(SettingError, match=r"photo\.png would be lost"):
        write_png(photo_path, Image.new("RGB", (2, 2)))
    assert Image.open(photo_path).getpixel((0, 0)) == (255, 255, 255)
