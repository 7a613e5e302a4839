"""Chinese, Japanese and Korean text in plots, with small fonts that the tests make."""

import base64
import io

import pytest

import hutch

pytestmark = pytest.mark.slow

PLOT = "import matplotlib.pyplot as plt\n"
TITLE = "plt.axis('off'); plt.text(0.1, 0.5, '中 あ 한', color='red', size=50, antialiased=False);"


def font_of_squares(family, characters):
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, 720), (720, 720), (720, 0):
        pen.lineTo(corner)
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()}
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "square"))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
    builder.setupOS2()
    builder.setupPost()
    builder.save(file := io.BytesIO())
    return file.getvalue()


def squares(result):
    """At this size each covers 50 by 50 pixels, which is more than the box for a missing glyph does."""
    from PIL import Image

    picture = Image.open(io.BytesIO(base64.b64decode(result.outputs[0]["image/png"]))).convert("RGB")
    return round({colour: count for count, colour in picture.getcolors(1 << 24)}[255, 0, 0] / 2500, 1)


@pytest.fixture(scope="module")
def science():
    with hutch.Sandbox(site_packages=True, preload=["matplotlib.pyplot"], timeout="2m") as box:
        yield box


@pytest.fixture
def session(science):
    """It sees none of the host's fonts, which may have these characters."""
    with science.session() as session:
        session.run(
            PLOT + "import os\nfrom matplotlib import font_manager as fm\n"
            "fm.fontManager.ttflist = [font for font in fm.fontManager.ttflist if 'mpl-data' in font.fname]\n"
            "home = os.path.expanduser('~/.fonts'); os.makedirs(home)\n"
            "find = fm.findSystemFonts; fm.findSystemFonts = lambda: find([home])"
        )
        yield session


def add_font(session, family, characters):
    session.write_file(f"{session.run('home').value}/{family}.ttf", font_of_squares(family, characters))


@pytest.mark.parametrize(
    "setting",
    ["", "plt.style.use('classic'); plt.rc('savefig', dpi=100)", "plt.rc('font', family='serif')"],
)
def test_fonts_that_have_the_characters_are_used(session, setting):
    add_font(session, "Han", "中あ")
    add_font(session, "Hangul", "한")
    result = session.run(f"{setting}\n{TITLE}\nplt.savefig('plot.pdf'); plt.savefig('plot.svg')")
    assert (squares(result), result.stderr) == (pytest.approx(3, abs=0.2), "")


def test_a_font_that_is_absent_does_no_harm(session):
    add_font(session, "All", "中あ한")
    result = session.run(f"plt.rcParams['font.sans-serif'] = ['Absent']\n{TITLE}")
    assert squares(result) == pytest.approx(3, abs=0.2) and "missing from" not in result.stderr
    assert 0 < result.stderr.count("findfont") < 4


def test_a_text_with_a_formula_gets_the_font_too(session):
    add_font(session, "All", "中あ한")
    result = session.run(TITLE.replace("한", "한$.$"))
    assert (squares(result), result.stderr) == (pytest.approx(3, abs=0.2), "")


def test_with_no_such_font_matplotlib_warns_as_usual(session):
    result = session.run(TITLE)
    assert result.ok and squares(result) < 2.6 and "missing from" in result.stderr
