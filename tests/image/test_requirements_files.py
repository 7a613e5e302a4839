import codecs

import pytest

from hutch import image
from hutch._errors import OptionError
from hutch.image import _requirements
from support.images import write_tree

DIGEST = "ab" * 32
SAMPLE = f"""\
# Café's packages
Django_Rest.Framework==3.1  # why

requests[socks, security] == 2.0.1 ; python_version < "3"
six==1.16.0 \\
    --hash=sha256:{DIGEST} \\
    --hash sha256:{DIGEST.upper()}
    # via something
odd===1.0
tool @ https://example.invalid/tool-2.5-py3-none-any.whl#sha256={DIGEST}
wheels/local_thing-0.3-py3-none-any.whl
"""
EXPECTED = [
    ("django-rest-framework", "3.1", 2),
    ("requests", "2.0.1", 4),
    ("six", "1.16.0", 5),
    ("odd", "1.0", 9),
    ("tool", "2.5", 10),
    ("local-thing", "0.3", 11),
]
SAVED = {
    "plain": SAMPLE.encode(),
    "bom": SAMPLE.encode("utf-8-sig"),
    "crlf": SAMPLE.replace("\n", "\r\n").encode(),
    "cr": SAMPLE.replace("\n", "\r").encode(),
    "powershell": codecs.BOM_UTF16_LE + SAMPLE.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
    "utf-16 without a mark": SAMPLE.encode("utf-16-le"),
    "utf-16-be without a mark": SAMPLE.encode("utf-16-be"),
    "utf-32": SAMPLE.encode("utf-32"),
    "utf-32-be": codecs.BOM_UTF32_BE + SAMPLE.encode("utf-32-be"),
    "utf-32 without a mark": SAMPLE.encode("utf-32-le"),
    "windows-1252": SAMPLE.encode("cp1252"),
    "no last line end": SAMPLE.rstrip().encode(),
    "trailing blanks": SAMPLE.replace("\n", " \t\n").encode(),
    "no-break spaces": SAMPLE.replace(" ", "\xa0").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, form):
    (tmp_path / "r.txt").write_bytes(SAVED[form])
    read = _requirements.read(["r.txt"])
    assert read.problems == []
    assert [(line.name, line.pinned, line.place.line) for line in read.lines] == EXPECTED
    assert read.lines[2].hashes == {f"sha256:{DIGEST}"}


def test_includes_are_relative_to_their_file_and_constraints_pin(tmp_path):
    files = {
        "top.txt": "-r sub\\base.txt\n--constraint=sub/pins.txt\nb\n--index-url https://example.invalid\n",
        "sub/base.txt": "-rmore.txt\n",
        "sub/more.txt": "\na==1\n",
        "sub/pins.txt": "b==2\nunused==3\n",
    }
    write_tree(tmp_path, files)
    components = image.sbom(requirements="top.txt")["components"]
    assert [component["purl"] for component in components] == ["pkg:pypi/a@1", "pkg:pypi/b@2"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("flask", "not pinned"),
        ("flask>=2", "not pinned"),
        ("flask==2.*", "not pinned"),
        ("flask=2.0", "not a requirement"),
        ("flask 2.0", "not a requirement"),
        ("fl\x00ask==2", "not a requirement"),
        ("flask==2 --hash=md5:00", "only --hash=sha256"),
        ("flask==${NO_SUCH_VARIABLE}", "is not set"),
        ("-e .", "wheels only"),
        ("./project", "wheels only"),
        ("project-1.0.tar.gz", "wheels only"),
        ("a @ git+https://example.invalid/a-1-py3-none-any.whl", "wheels only"),
        ("-r absent.txt", "cannot read absent.txt"),
        ("-r requirements.txt", "includes itself"),
        ("-r https://example.invalid/r.txt", "not fetched"),
        ("--frobnicate yes", "not an option"),
    ],
)
def test_a_line_that_cannot_be_checked_is_reported_with_its_number(scan_text, line, reason):
    report = scan_text(f"# first\nsix==1.0\n{line}\n")
    [gap] = [gap for gap in report.not_checked if gap.line]
    assert (gap.file, gap.line) == ("requirements.txt", 3)
    assert reason in gap.reason
    assert "requirements.txt:3" in report.to_table()


def test_a_password_is_not_repeated(scan_text):
    assert "hunter2" not in scan_text("git+https://me:hunter2@example.invalid/a.git\n").to_table()


def test_a_missing_file_is_an_error():
    with pytest.raises(OptionError, match=r"cannot read absent\.txt"):
        image.scan(requirements="absent.txt")
