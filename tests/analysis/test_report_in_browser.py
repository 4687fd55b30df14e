"""The page in Chromium, opened from its file."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.analysis.pages import AWKWARD, activeview, embedded, options

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFF_THE_NETWORK)


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a report and opens it. It must ask for no other file, and raise no error."""
    page, file, trouble = browser.new_page(), tmp_path / "it.html", []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda asked: asked.url.startswith(file.as_uri()) or trouble.append(asked))

    def open_report(keywords):
        activeview("report", *options(keywords), "--out", file)
        page.goto(file.as_uri())
        return page, embedded(file.read_text(), "sample")

    yield open_report
    page.close()
    assert trouble == []


def test_the_keyboard_steps_through_views_episodes_and_failures(opened, cubes):
    activeview("prepare", *options(cubes))  # the heatmaps show only cached views
    page, sample = opened(cubes | {"views": 2})
    listed, failures = page.locator("#episode-list button"), [e for e in sample if not e["right"]]
    assert 1 < len(failures) < len(sample)
    expect(listed).to_have_count(len(sample))
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # the link to the episodes
    page.keyboard.press("f")
    expect(listed).to_have_count(len(failures))
    page.keyboard.press("k")
    expect(page.locator("#episode-key")).to_contain_text(failures[-1]["key"])
    page.keyboard.press("j")
    steps = failures[0]["steps"]
    for key, at in [("ArrowLeft", 0), ("ArrowLeft", 0), ("ArrowRight", 1)]:
        page.keyboard.press(key)
        expect(page.locator("#view-title")).to_have_text(f"View {at + 1} of 2")
        assert page.locator("#view img").get_attribute("src") == steps[at]["picture"]
        for answer in ("fused", "alone"):
            best, line = steps[at][answer][0], page.locator(f"#{answer} li").first
            expect(line).to_contain_text(best["name"])
            expect(line).to_contain_text(f"{int(100 * best['share'] + 0.5)}%")
        weights = [text[2:] for text in page.locator(".weight").all_inner_texts()[: at + 1]]
        assert [*map(float, weights)] == pytest.approx(steps[at]["weights"], abs=0.006)
    page.wait_for_function("() => document.querySelector('#view img').naturalWidth == 40")

    page.select_option("#episode-class", "red")  # which is never wrong
    expect(page.locator("#no-episode")).to_be_visible()
    link = page.locator(".mistakes a").last
    link.click()
    expect(page.locator("#episode-title")).to_contain_text(link.get_attribute("data-class"))
    page.select_option("#view-class", label="red")
    cells = page.locator(".view-maps:visible table").first.locator("td[style]")
    assert cells.all_inner_texts() == ["100"] * 144


def test_names_stay_text_and_a_narrow_window_does_not_scroll_sideways(opened, cubes):
    data = Path(cubes["data"])
    (data / "yellow").rename(data / AWKWARD)
    (data / AWKWARD / "test/3.ply").rename(data / AWKWARD / "test/<b>3.ply")
    page, _ = opened(cubes | {"unknown_classes": "novel", "extra_classes": "</script><i>"})
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#outcome", "unknown")
    expect(page.locator("#episode-title")).to_contain_text(f"{AWKWARD} (an unknown class)")
    expect(page.locator("#episode-key")).to_contain_text("<b>3")
    expect(page.locator("#fused")).to_contain_text("</script><i>")
    expect(page.locator("#verdict")).to_contain_text("threshold")
    expect(page.locator(".matrix th[scope=row]").last).to_have_text(AWKWARD)
    expect(page.locator("img[src=x], i")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_indoors_the_box_lies_on_the_target(opened, rooms):
    page, sample = opened(rooms | {"env": "orbit"})
    picture, box = (page.locator(f"#view {part}").bounding_box() for part in ("img", ".box"))
    left, top, right, _ = sample[0]["steps"][-1]["box"]
    assert box["x"] == pytest.approx(picture["x"] + left * picture["width"], abs=1)
    assert box["y"] == pytest.approx(picture["y"] + top * picture["height"], abs=1)
    assert box["width"] == pytest.approx((right - left) * picture["width"], abs=1)
    expect(page.locator("#map .target")).to_have_count(1)
