"""Reads docs/clients.md. Tests on both sides of the frameworks' environment use it."""

import re
from pathlib import Path

TEXT = (Path(__file__).resolve().parents[3] / "docs/clients.md").read_text()
EXAMPLES = {
    section.partition("\n")[0]: found[1]
    for section in TEXT.split("\n## ")
    if (found := re.search(r"^```\w+ client\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
}
