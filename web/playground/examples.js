/** @type {Record<string, string>} */
export const EXAMPLES = {
  Primes: `import time

def primes():
    found, n = [], 2
    while True:
        if all(n % p for p in found):
            found.append(n)
            yield n
        n += 1

for rank, prime in zip(range(1, 13), primes()):
    print(f"{rank:>2}  {prime:>3}  {'#' * prime}")
    time.sleep(0.1)
`,
  Plot: `import math

class Plot:
    """display() shows any object that has _repr_svg_, _repr_png_ or _repr_html_."""

    def __init__(self, **curves):
        self.curves = curves

    def _repr_svg_(self):
        parts = ['<path d="M20 10V230M20 120H470" stroke="#999" fill="none"/>']
        for row, (name, f) in enumerate(self.curves.items()):
            colour = ["#1d6f47", "#b3261e", "#2456b3"][row % 3]
            points = " ".join(f"{20 + x},{120 - 100 * f(x / 30):.1f}" for x in range(450))
            parts.append(f'<polyline points="{points}" stroke="{colour}" stroke-width="2" fill="none"/>')
            parts.append(f'<text x="390" y="{25 + 20 * row}" fill="{colour}">{name}</text>')
        return f'<svg xmlns="http://www.w3.org/2000/svg" width="480" height="240">{"".join(parts)}</svg>'

display(Plot(wave=lambda t: math.cos(2 * t) * math.exp(-t / 5), envelope=lambda t: math.exp(-t / 5)))
`,
  "Table and files": `import csv, os

# Files that you add under Inputs are in the current folder.
print("given:", os.listdir())

# You can download what the program writes. Tables and pictures are shown too.
with open("savings.csv", "w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["year", "at 2%", "at 5%"])
    for year in range(0, 31, 5):
        table.writerow([year, f"{1000 * 1.02**year:.2f}", f"{1000 * 1.05**year:.2f}"])
`,
  "Endless loop": 'print("This never ends by itself.")\nwhile True:\n    pass\n',
  "Memory hog": "kept = [bytearray(2**20) for _ in range(1000)]\n",
  "Reach for the page": `import js

print("origin:", js.self.origin)
for name in ("document", "localStorage", "parent"):
    print(f"{name}:", getattr(js, name, "out of reach"))
`,
  Exception: "def mean(xs):\n    return sum(xs) / len(xs)\n\nprint(mean([]))\n",
};
