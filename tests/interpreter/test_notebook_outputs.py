"""`IPython.display`, with and without IPython, and the figures of Plotly and Altair."""

import base64

import pytest

import hutch

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


@pytest.fixture(scope="module")
def with_packages():
    with hutch.Sandbox(site_packages=True, timeout=120, warm=False) as box, box.session() as session:
        yield session


@pytest.fixture(scope="module")
def bare(box):
    with box.session() as session:
        yield session


@pytest.fixture(params=["bare", pytest.param("with_packages", marks=pytest.mark.slow)])
def either(request):
    """The real IPython must give the same outputs as its stand-in."""
    session = request.getfixturevalue(request.param)
    session.write_file("a.png", PNG)
    code = "from IPython.display import *\nimport sys\n'IPython' in sys.modules"
    assert session.run(code).value == (request.param == "with_packages")
    return session


@pytest.mark.parametrize(
    ("code", "mime", "data"),
    [
        ("display(HTML('<b>a</b>'))", "text/html", "<b>a</b>"),
        ("Markdown('# a')", "text/markdown", "# a"),
        ("Latex('$a$')", "text/latex", "$a$"),
        ("Math('a^2')", "text/latex", "$\\displaystyle a^2$"),
        ("JSON({'a': [1]})", "application/json", {"a": [1]}),
        ("SVG('<svg/>')", "image/svg+xml", "<svg/>"),
        ("Javascript('a()')", "application/javascript", "a()"),
        ("Image('a.png')", "image/png", base64.b64encode(PNG).decode()),
        ("Image(filename='a.png', width=9)", "image/png", base64.b64encode(PNG).decode()),
        ("Image(data=open('a.png', 'rb').read())", "image/png", base64.b64encode(PNG).decode()),
        ("display({'text/html': '<hr>'}, raw=True)", "text/html", "<hr>"),
        ("display_html('<hr>', raw=True)", "text/html", "<hr>"),
        ("display_markdown(Markdown('a'))", "text/markdown", "a"),
        ("clear_output(wait=True); display([1])", "text/plain", "[1]"),
        ("display(display_id=True).update(2)", "text/plain", "2"),
        ("import IPython.display; IPython.display.display(3)", "text/plain", "3"),
        ("from IPython import display as d; d.display(4)", "text/plain", "4"),
        ("from IPython.core.display import HTML as H; H('<hr>')", "text/html", "<hr>"),
    ],
)
def test_what_is_displayed(either, code, mime, data):
    result = either.run(code)
    assert (result.stdout, result.stderr) == ("", "")
    [output] = result.outputs
    assert (output[mime].strip() if mime == "image/png" else output[mime]) == data
    assert "text/plain" in output


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("Image(url='https://example.invalid/a.png')", '<img src="https://example.invalid/a.png"'),
        ("IFrame('a.html', 10, 20)", 'src="a.html"'),
        ("Audio([0.0, 1.0, -1.0], rate=8000)", "data:audio/wav;base64,UklGR"),
        ("FileLink('a.png')", ">a.png</a>"),
    ],
)
def test_what_becomes_html(either, code, part):
    assert part in either.run(code).outputs[0]["text/html"]


def test_libraries_do_not_take_the_stand_in_for_ipython(bare):
    bare.write_file("site-packages/library.py", "import IPython")
    assert bare.run("from IPython import get_ipython; get_ipython() is None").value is True
    result = bare.run("import sys; sys.path.append('site-packages'); import library")
    assert result.error.message == "No module named 'IPython'"
    assert bare.run("import IPython.core.magic").error.type == "ModuleNotFoundError"


CHARTS = {
    "plotly": (
        "import plotly.graph_objects as go\nfig = go.Figure(go.Bar(y=[1, 7]), {'title': 'Sales'})",
        "application/vnd.plotly.v1+json",
        "<Plotly figure 'Sales': bar>",
    ),
    "altair": (
        "import altair as alt\n"
        "fig = alt.Chart(alt.Data(values=[{'y': 7}]), title='Sales').mark_bar().encode(y='y:Q')",
        "application/vnd.vegalite.v",
        "<Altair chart 'Sales': bar>",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["fig.show()", "display(fig)", "fig"])
@pytest.mark.parametrize("library", CHARTS)
def test_a_chart_is_one_output(with_packages, library, how):
    code, mime, label = CHARTS[library]
    result = with_packages.run(f"{code}\n{how}")
    assert (result.status, result.stdout, result.stderr) == ("ok", "", "")
    [output] = result.outputs
    [spec] = [data for key, data in output.items() if key.startswith(mime)]
    assert (spec["data"][0]["y"] == [1, 7]) if library == "plotly" else (spec["mark"]["type"] == "bar")
    assert output["text/plain"] == label
    assert "Sales" in output["text/html"] and len(output["text/html"]) < 100_000


@pytest.mark.slow
def test_charts_of_data_frames_in_a_plain_run():
    code = """
import altair, pandas, plotly.express, plotly.io
frame = pandas.DataFrame({"x": pandas.date_range("2020-01-01", periods=2), "y": [1.5, None]})
plotly.express.line(frame, x="x", y="y").show(renderer="browser")
plotly.io.show({"data": [{"type": "pie"}]})
chart = altair.Chart(frame).mark_line().encode(x="x", y="y")
(chart | chart).show()
"""
    result = hutch.run(code, site_packages=True, timeout=120)
    labels = [output["text/plain"] for output in result.outputs]
    assert labels == ["<Plotly figure: scatter>", "<Plotly figure: pie>", "<Altair chart>"], result.stderr
