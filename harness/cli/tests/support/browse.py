"""Uses a report's site in Chromium, with no network: browse.py FOLDER NAME.

The report has two cards, of which one is called NAME, and the world model at batches up to 256.
"""

import csv
import io
import shutil
import sys
from pathlib import Path
from urllib.parse import urldefrag, urlparse

from playwright.sync_api import expect, sync_playwright

DESK = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def opened(browser, problems, **options):
    permissions = ["clipboard-read", "clipboard-write"]
    page = browser.new_context(offline=True, permissions=permissions, **options).new_page()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("requestfailed", lambda request: problems.append(request.url))
    return page


def every_page_fits_and_links(page, folder):
    pages = sorted(folder.rglob("*.html"))
    assert len(pages) >= 4, pages
    for file in pages:
        page.goto(file.as_uri())
        page.evaluate("document.querySelectorAll('main details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), file
        assert page.locator("table").count() == page.locator(".copy").count(), file
        for address in page.evaluate("[...document.links].map(link => link.href)"):
            target, anchor = urldefrag(address)
            text = Path(urlparse(target).path).read_text()
            assert not anchor or f'id="{anchor}"' in text, address


def menus_lead_to_each_level(page, folder, name):
    page.goto((folder / "index.html").as_uri())
    for menu, entry in [("Cards", name), ("Workloads", "world-model")]:
        page.locator("nav summary", has_text=menu).click()
        page.locator("nav").get_by_role("link", name=entry, exact=True).click()
        expect(page.locator("h1")).to_have_text(entry)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("h1")).to_contain_text("Where each card")


def the_chart_shows_the_figures_under_the_pointer(page, folder, point_at):
    """The strip is found by its pixels, so the points must lie where the picture has them."""
    page.goto((folder / "cards/box.html").as_uri())
    image = page.locator("figure img").first
    image.scroll_into_view_if_needed()
    box, source = image.bounding_box(), image.evaluate("image => image.currentSrc")
    assert (".phone." in source) == (page.viewport_size["width"] < 500)
    picture = page.context.new_page()
    picture.goto(source)
    x, y = picture.evaluate("""() => {
        const last = [...document.querySelectorAll('rect')].at(-1).getBBox();
        const scale = document.documentElement.viewBox.baseVal.width;
        return [(last.x + last.width - 8) / scale, (last.y + last.height / 2) / scale];
    }""")
    picture.close()
    point_at(box["x"] + x * box["width"], box["y"] + y * box["width"])
    tip = page.get_by_role("tooltip")
    expect(tip).to_contain_text("world-model at batch 256")
    expect(tip).to_contain_text("blas: 257 µs, speed-up 3.05\N{MULTIPLICATION SIGN}")
    shown = tip.bounding_box()
    assert shown["x"] >= 0 and shown["x"] + shown["width"] <= page.viewport_size["width"]
    point_at(box["x"] + 2, box["y"] + 2)
    expect(tip).to_have_count(0)


def tables_are_copied(page, folder, name):
    page.goto((folder / "workloads/world-model.html").as_uri())

    def copied(form):
        page.get_by_role("button", name=f"Copy as {form}").first.click()
        expect(page.get_by_role("status").first).to_have_text("Copied.")
        return page.evaluate("navigator.clipboard.readText()")

    rows = list(csv.reader(io.StringIO(copied("CSV"))))
    assert rows[0][:2] == ["card", "by"] and len({len(row) for row in rows}) == 1, rows
    assert {row[0] for row in rows[1:]} == {"Test Card", "'" + name}, rows
    page.reload()
    lines = copied("Markdown").splitlines()
    assert lines[1].startswith("| --- | --- | --- | --: |"), lines
    assert (
        "| Test Card | batch | about 27 (26 to 27) | 3.05\N{MULTIPLICATION SIGN} at 256 |"
        in "\n".join(lines)
    )
    assert len({line.replace("\\|", "").count("|") for line in lines}) == 1, lines
    assert "\\<img" in "\n".join(lines)

    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    page.get_by_role("button", name="Copy as CSV").first.click()
    assert page.locator("textarea").input_value().startswith("card,by,")


def brightness(page, folder, scheme):
    """Of the page, and of a picture's paper."""
    page.emulate_media(color_scheme=scheme)
    found = []
    for file, selector, style in [
        ("index.html", "body", "backgroundColor"),
        ("plots/box-overtake.svg", "rect", "fill"),
    ]:
        page.goto((folder / file).as_uri())
        colour = page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{style}")
        found.append(int(colour.removeprefix("rgb(").split(",")[0]))
    return found


def main():
    folder, name, problems = Path(sys.argv[1]).resolve(), sys.argv[2], []
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "no chromium is on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        desk, phone = opened(browser, problems, **DESK), opened(browser, problems, **PHONE)
        for page, point_at in [(desk, desk.mouse.move), (phone, phone.touchscreen.tap)]:
            every_page_fits_and_links(page, folder)
            menus_lead_to_each_level(page, folder, name)
            the_chart_shows_the_figures_under_the_pointer(page, folder, point_at)
        tables_are_copied(desk, folder, name)
        assert min(brightness(desk, folder, "light")) > 200
        assert max(brightness(desk, folder, "dark")) < 50
    assert not problems, problems


main()
