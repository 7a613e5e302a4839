"""Usage: python -m bench._chart

Draws docs/performance.svg from the table in docs/performance.md, so that each figure is written once.
"""

import math
import re
from pathlib import Path
from xml.sax.saxutils import escape

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
LEFT, DECADE, ROW, TOP = 230, 95, 28, 44


def medians() -> list[tuple[str, float]]:
    section = PAGE.read_text().partition("## `print(1+1)`")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| ([^|]+?) \| ([\d.,]+) ms", section, re.MULTILINE)
    return sorted(((name, float(ms.replace(",", ""))) for name, ms in rows), key=lambda row: row[1])


def position(ms: float) -> float:
    return LEFT + DECADE * (math.log10(ms) + 1)


def draw(rows: list[tuple[str, float]]) -> str:
    """Dots, not bars: on a log scale a bar's length means nothing."""
    bottom = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Median time to the answer of print(1+1), log scale</text>',
    ]
    for ms in (0.1, 1, 10, 100, 1000):
        x = position(ms)
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 18}" text-anchor="middle" fill="#555">{ms:g} ms</text>')
    for number, (name, ms) in enumerate(rows):
        x, y = position(ms), TOP + ROW * number + ROW // 2
        colour = "#1f6feb" if name.startswith("hutch") else "#777"
        parts.append(f'<text x="12" y="{y + 4}">{escape(name)}</text>')
        parts.append(f'<circle cx="{x:.0f}" cy="{y}" r="6" fill="{colour}"/>')
        parts.append(f'<text x="{x + 11:.0f}" y="{y + 4}">{ms:,g}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(draw(medians()))
