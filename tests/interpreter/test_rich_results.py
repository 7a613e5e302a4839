"""`outputs`: figures, images, tables and Jupyter's `_repr_*_` methods."""

import base64
import io

import pytest
from PIL import Image

import hutch

PLOT = "import matplotlib.pyplot as plt\n"


@pytest.fixture(scope="module")
def science():
    with hutch.Sandbox(site_packages=True, preload=["matplotlib.pyplot", "pandas"], timeout="2m") as box:
        yield box


def picture(data):
    return Image.open(io.BytesIO(base64.b64decode(data) if isinstance(data, str) else data)).convert("RGB")


def colours(data):
    """Which of pure red and pure blue a picture has."""
    found = {colour for _, colour in picture(data).getcolors(1 << 24)}
    return "".join(name for name, colour in (("r", (255, 0, 0)), ("b", (0, 0, 255))) if colour in found)


def shown(result):
    assert (result.status, result.stderr) == ("ok", "")
    return [colours(bundle["image/png"]) for bundle in result.outputs]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("plt.bar(0, 1, color='r')", ["r"]),
        ("plt.bar(0, 1, color='r'); plt.show(); plt.bar(1, 1, color='b'); plt.show()", ["r", "b"]),
        ("plt.switch_backend('agg'); plt.bar(0, 1, color='r'); plt.show(); plt.close()", ["r"]),
        ("plt.bar(0, 1, color='r'); plt.show(block=False); plt.bar(1, 1, color='b')", ["rb"]),
        ("plt.bar(0, 1, color='r'); plt.gcf().show()", ["r"]),
        ("plt.bar(0, 1, color='r'); display(plt.gcf()); plt.bar(1, 1, color='b')", ["r", "rb"]),
        ("plt.bar(0, 1, color='r'); plt.close(); plt.figure()", []),
    ],
)
def test_each_figure_of_a_run_arrives_once(science, code, expected):
    assert shown(science.run(f"{PLOT}plt.rcParams['figure.figsize'] = 1, 1\n{code}")) == expected


def test_saving_after_showing_saves_the_plot(science):
    result = science.run(f"{PLOT}plt.bar(0, 1, color='r'); plt.show(); plt.savefig('a.png')")
    assert (shown(result), colours(result.files["a.png"])) == (["r"], "r")


def test_a_snippets_figures_are_its_own(science):
    with science.session() as session:
        assert shown(
            session.run(f"{PLOT}figure, axes = plt.subplots(); axes.bar(0, 1, color='r'); figure")
        ) == ["r"]
        assert shown(session.run("x = 1")) == []
        assert shown(session.run("axes.bar(1, 1, color='b'); figure")) == ["rb"]
        assert shown(session.run("plt.bar(0, 1, color='b');")) == ["b"]


def test_a_figure_that_cannot_be_drawn_says_so_once(science):
    with science.session() as session:
        result = session.run(PLOT + r"plt.title(r'$\nonsense$');")
        assert "Figure.savefig failed" in result.stderr and not result.outputs
        assert shown(session.run("x = 1")) == []


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK"])
def test_pillow_images(science, mode):
    code = f"from PIL import Image\nimage = Image.new('RGB', (3, 2), 'red').convert({mode!r})\n"
    result = science.run(code + "display(image); image.show()")
    assert shown(result) == ["r", "r"]
    assert set(result.outputs[0]) == {"image/png", "text/plain"}
    assert picture(result.outputs[0]["image/png"]).size == (3, 2)


def test_a_dataframe_is_an_output_and_not_a_value(science):
    with science.session() as session:
        result = session.run(
            "import pandas\ntable = pandas.DataFrame({f'column_{i}': [i] for i in range(12)})\ntable"
        )
        (bundle,) = result.outputs
        assert result.value is None
        assert "<table" in bundle["text/html"]
        assert all(f"column_{i}" in bundle["text/plain"] for i in range(12))
        assert session.run("table['column_3'].sum()").value == 3


def test_repr_methods(box):
    code = r"""
class Rich:
    def __repr__(self): return "rich"
    def _repr_mimebundle_(self, include, exclude): return {"text/html": "<b>", "application/x+json": [1]}, {}
    def _repr_html_(self): return "loses to the bundle"
    def _repr_markdown_(self): return None
    def _repr_svg_(self): return b"<svg/>"
    def _repr_png_(self): return b"\x89PNG", {"width": 1}
    def _repr_json_(self): return {"a": (1, float("nan"))}
    def _repr_latex_(self): raise ValueError("broken")
class Anything:
    def __repr__(self): return "anything"
    def __getattr__(self, name): return lambda **_: "claimed"
display(Rich(), Rich, Anything(), "text")
"""
    result = box.run(code)
    assert result.outputs == [
        {
            "text/plain": "rich",
            "text/html": "<b>",
            "application/x+json": [1],
            "image/svg+xml": "<svg/>",
            "image/png": "iVBORw==",
            "application/json": {"a": [1, None]},
        },
        {"text/plain": "<class '__main__.Rich'>"},
        {"text/plain": "anything"},
        {"text/plain": "'text'"},
    ]
    assert (result.status, result.stderr) == ("ok", "display: Rich._repr_latex_ failed: ValueError: broken\n")


@pytest.mark.parametrize("method", ["_repr_html_", "_repr_markdown_"])
def test_data_that_is_also_rich_gives_both(session, method):
    result = session.run(f"class Rows(list):\n    def {method}(self): return 'rich'\nRows([1])")
    assert result.value == [1] and "rich" in result.outputs[0].values()


def test_outputs_count_against_the_output_limit(box):
    result = box.run("for _ in range(100): display('x' * 1000)", output="10k")
    assert (result.status, result.truncated, len(result.outputs)) == ("output_limit", True, 10)


def test_a_child_process_cannot_display(box):
    code = "import os\nif os.fork(): os.wait(); display('parent')\nelse: display('child')"
    result = box.run(code)
    assert result.outputs == [{"text/plain": "'parent'"}]
    assert "first process" in result.stderr


def test_nothing_is_imported_until_the_guest_uses_it():
    heavy = "{'matplotlib', 'PIL', 'pandas', 'numpy', 'json', 'asyncio'}"
    loaded = f"sorted({heavy} & set(__import__('sys').modules))"
    with hutch.Sandbox(site_packages=True) as box, box.session() as session:
        assert session.run(loaded).value == session.run(loaded).value == []
        assert session.run(f"display(1); {loaded}").value == []
