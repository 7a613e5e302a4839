"""The playground page, driven as a person would."""

import base64
import io
import time
import zipfile

import pytest

pytestmark = pytest.mark.slow

EDITOR = ".cm-content"
PHONES = [(360, 640), (740, 340)]


@pytest.fixture
def playground(tab, site):
    tab.goto(f"{site.url}/index.html")
    return tab


@pytest.fixture
def offline(tab, site):
    """The playground with no interpreter, which would only slow these tests."""
    site.flowing.clear()
    tab.goto(f"{site.url}/index.html")
    return tab


def code(page):
    return "\n".join(page.locator(".cm-line").all_text_contents())


def type_code(page, keys):
    page.press(EDITOR, "Control+a")
    page.keyboard.press("Delete")
    for number, line in enumerate(keys.split("\n")):
        if number:
            page.keyboard.press("Enter")
        page.keyboard.type(line)


def start(page, program, timeout="5m"):
    page.fill("#timeout", timeout)
    page.press(EDITOR, "Control+a")
    page.evaluate(
        """([editor, text]) => {
            const paste = Object.assign(new Event("paste", { bubbles: true }), {
                clipboardData: { getData: () => text },
            });
            document.querySelector(editor).dispatchEvent(paste);
        }""",
        [EDITOR, program],
    )
    page.keyboard.press("Control+Enter")


def verdict(page):
    page.wait_for_selector("#run:enabled")
    return page.text_content("#verdict")


def upload(page, **contents):
    files = [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in contents.items()]
    page.set_input_files("#upload", files)
    page.locator("#uploads li").nth(len(files) - 1).wait_for()


def downloaded(page, button, name):
    browser = page.context.browser
    if browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            page.click(button)
        assert download.value.suggested_filename == name
        return download.value.path().read_bytes()
    # Playwright never hears that a download in Firefox has ended, so watch the folder.
    page.click(button)
    saved, deadline = browser.downloads / name, time.monotonic() + 120
    while not (saved.exists() and saved.stat().st_size) or any(browser.downloads.glob("*.part")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return saved.read_bytes()


def test_work_survives_an_example_a_reload_and_another_tab(offline):
    page = offline
    type_code(page, "mine = 1")
    page.fill("#stdin", "my input")
    page.fill("#timeout", "7s")
    upload(page, kept=b"1", removed=b"2")
    page.select_option("#example", "Exception")
    page.reload()
    assert code(page).startswith("def mean")
    page.press(EDITOR, "Control+z")
    assert code(page) == "mine = 1"
    assert (page.input_value("#stdin"), page.input_value("#timeout")) == ("my input", "7s")

    other = page.context.new_page()
    other.goto(page.url)
    assert code(other) == "mine = 1"
    other.select_option("#example", "Memory hog")
    other.click("#undo")
    assert code(other) == "mine = 1"
    other.click("#redo")
    assert code(other).startswith("kept")
    other.get_by_label("Remove removed").click()
    upload(other, kept=b"123")
    other.get_by_text("3 bytes").wait_for()
    other.close()

    page.reload()
    assert code(page) == "mine = 1"
    page.locator("#uploads li").wait_for()
    assert page.locator("#uploads span").all_text_contents() == ["kept"]
    assert downloaded(page, "#save-code", "main.py") == b"mine = 1"


def test_full_storage_is_reported_and_a_damaged_draft_is_read_as_far_as_it_goes(offline):
    page = offline
    page.evaluate("""sessionStorage["hutch-playground-1"] = '{"editor": {"doc": "a = 1", "history": 5}}'""")
    page.reload()
    assert code(page) == "a = 1"
    assert page.is_hidden("#notice")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    type_code(page, "b")
    assert "not keeping your work" in page.text_content("#notice")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_the_editor_indents_as_python_needs(offline):
    page = offline
    type_code(page, "# Steps:\nif a:  # why\nb = 1\nc = 2")
    assert code(page) == "# Steps:\nif a:  # why\n    b = 1\n    c = 2"
    type_code(page, "a = 1\nb = 2")
    page.keyboard.press("Control+a")
    page.keyboard.press("Tab")
    assert code(page) == "    a = 1\n    b = 2"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Control+End")
    page.keyboard.press("Tab")
    assert code(page) == "a = 1\nb = 2   "
    assert page.locator(".cm-lineNumbers .cm-gutterElement").all_text_contents()[-2:] == ["1", "2"]
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "stdin"


def test_the_editor_and_the_output_both_fit_a_phone(offline):
    page = offline
    for width, height in PHONES:
        page.set_viewport_size({"width": width, "height": height})
        for part, least_height in [("#code", 200), ("#output", 180), ("#run", 30), ("#toggle", 30)]:
            box = page.locator(part).bounding_box()
            assert box["height"] >= least_height, part
            assert box["x"] + box["width"] <= width and box["y"] + box["height"] <= height, part
        assert min(page.locator(part).bounding_box()["width"] for part in ("#code", "#output")) >= 320
        assert page.is_hidden("#stdin")
        page.click("#toggle")
        assert page.is_visible("#stdin") and page.is_visible("#add-files")
        page.click("#toggle")


def test_a_bad_limit_gets_the_usual_error(offline):
    page = offline
    for field, value, message in [
        ("#memory", "1m", "memory: 1m is out of range; give from 8m to 4g"),
        ("#timeout", "", 'timeout: cannot read ""; give seconds, or a duration such as 500ms or 2m'),
    ]:
        page.fill(field, value)
        page.click("#run")
        assert (verdict(page), page.text_content("#details")) == ("not run", message)
        assert page.get_attribute(field, "aria-invalid") == "true"


def test_a_stalled_download_shows_progress_and_then_an_error(tab, site):
    site.flowing.clear()
    tab.clock.install()
    tab.goto(f"{site.url}/index.html")
    start(tab, "pass")
    tab.get_by_text(" MB of about").wait_for()
    while tab.is_disabled("#run"):
        assert tab.text_content("#verdict") in ("loading Python", "not run")
        tab.clock.fast_forward(31_000)
    assert verdict(tab) == "not run"
    assert "(nothing arrived for 30 s)" in tab.text_content("#details")


def test_a_failed_download_is_tried_again_and_an_unfinished_line_outlives_a_timeout(tab, site):
    site.flowing.clear()
    tab.goto(f"{site.url}/index.html")
    assert site.stalled.wait(300)
    site.flowing.set()  # which cuts the stalled answer short
    tab.locator("#details", has_text="cannot fetch").wait_for()
    start(tab, "print('a', end='')\nwhile True: pass", timeout="4s")
    assert (verdict(tab), tab.text_content("#output")) == ("timeout", "a")


STREAMING = """
import time
print(list(range(20000)))
print("short")
for n in range(2000):
    print(f"line {n}.")
    time.sleep(0.15)
"""
AT_THE_END = "(pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 2"


def test_long_output_keeps_its_start_and_end_and_stays_where_the_reader_is(playground):
    page, pane = playground, playground.locator("#output")
    start(page, STREAMING)
    pane.get_by_text("line 3.").wait_for()
    shown = pane.text_content()
    assert shown.startswith("[0, 1, 2, ") and ", 19998, 19999]\nshort\nline 0" in shown
    assert "characters not shown" in shown and 50_000 < len(shown) < 50_100
    assert pane.evaluate(AT_THE_END)

    pane.evaluate("(pane) => { pane.scrollTop -= 300; }")
    page.locator("#follow").wait_for()
    view = "(pane) => [pane.scrollTop, pane.textContent]"
    before = pane.evaluate(view)
    page.wait_for_timeout(1000)  # too short a wait can only hide a fault
    page.click("#stop")
    assert verdict(page) == "cancelled"
    assert pane.evaluate(view) == before

    whole = downloaded(page, "#save-output", "output.txt").decode()
    assert whole.startswith(f"{list(range(20000))}\nshort\n")
    page.click("#follow")
    page.wait_for_function(
        "(end) => document.getElementById('output').textContent.endsWith(end)", arg=whole[-200:]
    )
    assert pane.evaluate(AT_THE_END)


FILES = """
import wheeled
open("copy.bin", "wb").write(open("given", "rb").read()[::-1])
open("a.csv", "w").write(f'name;note\\n{wheeled.NAME};"x;y"\\n')
open("big", "wb").write(bytes(9 << 20))
for n in range(1100):
    open(f"z{n:04}", "w").close()
"""


def test_files_go_in_and_come_out_and_missing_ones_are_admitted(playground):
    page, wheel = playground, io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("wheeled.py", "NAME = 'Zoë'")
    upload(page, given=b"\0\xff\r\n", **{"wheeled-1-py3-none-any.whl": wheel.getvalue()})
    start(page, FILES)
    assert verdict(page) == "ok", page.text_content("#output")
    assert "some files or displays were left out" in page.text_content("#details")
    assert page.locator("#files :is(th, td)").all_text_contents() == ["name", "note", "Zoë", "x;y"]
    assert downloaded(page, "[aria-label='Download copy.bin']", "copy.bin") == b"\n\r\xff\0"
    with zipfile.ZipFile(io.BytesIO(downloaded(page, "#files header button", "files.zip"))) as archive:
        assert archive.read("copy.bin") == b"\n\r\xff\0"
        assert page.text_content("#files h3") == f"{len(archive.namelist())} files" == "999 files"

    page.fill("#timeout", "soon")
    page.click("#run")
    assert verdict(page) == "not run"
    assert page.text_content("#files h3") == "999 files"


HTML = """<table id=run><tr><th colspan=2 style="background:url(DECOY/style)" onclick="alert(1)">head
<tr><td><a href=DECOY/link>cell</a><td><img src=DECOY/img onerror="document.title = 'ran'"></table>
<link rel=stylesheet href=DECOY/sheet><style>@import "DECOY/import";</style><iframe src=DECOY/frame></iframe>
<script src=DECOY/script></script><video poster=DECOY/poster></video><object data=DECOY/object></object>
<meta http-equiv=refresh content="0;DECOY/refresh"><form action=DECOY/form><input autofocus></form>"""
SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="fetch('DECOY/onload')">
<rect width="40" height="40" fill="#f00"/><image href="DECOY/image" width="1" height="1"/>
<script href="DECOY/svg-script"/><style>@import "DECOY/svg-import";</style></svg>"""
BLUE_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYPgPAAEDAQAIicLsAAAAAElFTkSuQmCC"
FILE_NAME = "<img src=x onerror=document.title=1>\N{RIGHT-TO-LEFT OVERRIDE}.svg"
HOSTILE = """
import sys
def shown(method, data):
    return type("Shown", (), {{method: lambda self: data}})()
html, svg = {html!r}, {svg!r}
print(html)
display(shown("_repr_html_", html), shown("_repr_svg_", svg), shown("_repr_png_", {png!r}), html)
open({name!r}, "w").write(svg)
open("page.html", "w").write(html)
open("cells.csv", "w").write('"' + html.replace('"', '""') + '"')
raise ValueError(html)
"""
CENTRES = """(canvases) => canvases.map((canvas) =>
    [...canvas.getContext("2d").getImageData(canvas.width >> 1, canvas.height >> 1, 1, 1).data])"""
PAGE_TAGS = "DIV SPAN P PRE FIGURE CANVAS HEADER H3 BUTTON UL LI DETAILS SUMMARY SMALL TABLE TBODY TR TH TD"


def test_plots_and_tables_are_shown_and_nothing_in_them_runs_or_loads(tab, site, decoy):
    """Without the page's policy, which would hide a fault in the first defence."""
    site.edits["/index.html"] = {"Content-Security-Policy": "Nothing"}
    tab.goto(f"{site.url}/index.html")
    html, svg = (text.replace("DECOY", f"http://{decoy.address}") for text in (HTML, SVG))
    start(tab, HOSTILE.format(html=html, svg=svg, png=base64.b64decode(BLUE_PNG), name=FILE_NAME))
    assert verdict(tab) == "error"
    tab.locator("summary", has_text="page.html").click()
    tab.locator("#files pre").wait_for()
    tab.locator("canvas").nth(2).wait_for(state="attached")

    red, blue = [255, 0, 0, 255], [0, 0, 255, 255]
    assert tab.locator("canvas").evaluate_all(CENTRES) == [red, blue, red]
    table = tab.locator("#output table").first.evaluate("(table) => table.outerHTML").replace("\n", "")
    assert (
        table
        == '<table><tbody><tr><th colspan="2">head</th></tr><tr><td>cell</td><td></td></tr></tbody></table>'
    )
    assert tab.text_content("#output").startswith(html)
    assert tab.text_content("#files pre") == html
    assert tab.locator("summary span").first.text_content() == FILE_NAME.replace("\u202e", "_")
    assert set(tab.locator("#output *").evaluate_all("(all) => all.map((e) => e.tagName)")) <= set(
        PAGE_TAGS.split()
    )
    assert (tab.title(), decoy.paths) == ("hutch playground", [])

    # The control: inserted as it is, the same HTML does run and load.
    tab.evaluate("(html) => { document.body.innerHTML = html; }", html.partition("<meta")[0])
    tab.wait_for_function("() => document.title === 'ran'")
    assert "/img" in decoy.paths
