"""A whole analysis in one session, as a language model would do it.

Needs pandas and matplotlib beside hutch. Usage: python examples/analysis.py [FOLDER]
It leaves revenue.png and summary.csv in FOLDER, by default a new temporary one.
"""

import base64
import sys
import tempfile
from pathlib import Path

import hutch

SALES = """\
month,region,currency,revenue
2025-01,Americas,USD,"1,200"
2025-02,Americas,USD,"1,350"
2025-03,Americas,USD,"1,280"
2025-04,Americas,USD,"1,610"
2025-01,Europe,EUR,800
2025-02,Europe,EUR,920
2025-03,Europe,EUR,"1,100"
2025-04,Europe,EUR,"1,320"
2025-01,Japan,JPY,"90,000"
2025-02,Japan,JPY,"84,000"
2025-03,Japan,JPY,"105,000"
2025-04,Japan,JPY,"99,000"
"""

LOAD = """\
import pandas as pd
sales = pd.read_csv("sales.csv")
sales["revenue"].astype(float).sum()"""

MEND = """\
sales["revenue"] = sales["revenue"].str.replace(",", "").astype(float)
sales.head(3)"""

CONVERT = """\
rates = {currency: usd_rate(currency) for currency in sales["currency"].unique()}
sales["usd"] = sales["revenue"] * sales["currency"].map(rates)
rates"""

PLOT = """\
monthly = sales.pivot(index="month", columns="region", values="usd")
monthly.plot(marker="o", title="Revenue by region", ylabel="US dollars", ylim=(0, None))
monthly.sum().round().rename("usd").to_csv("summary.csv")"""


def usd_rate(currency: str) -> float:
    """Runs on the host, where a real one would hold an API key that the guest never sees."""
    return {"USD": 1.0, "EUR": 1.1, "JPY": 0.007}[currency]


def step(session: hutch.Session, code: str) -> hutch.Result:
    result = session.run(code)
    print(f">>> {code}".replace("\n", "\n... "), result.to_text(800), "", sep="\n")
    return result


def main(folder: Path) -> None:
    with hutch.Sandbox(site_packages=True, timeout="2m") as box:
        session = box.session(tools={"usd_rate": usd_rate})
        session.write_file("sales.csv", SALES)
        if not step(session, LOAD).ok:  # the numbers have commas in them, but `sales` survives the error
            step(session, MEND)
        step(session, CONVERT)
        (figure,) = step(session, PLOT).outputs
        (folder / "revenue.png").write_bytes(base64.b64decode(figure["image/png"]))
        (folder / "summary.csv").write_bytes(session.read_file("summary.csv"))
    print(f"Wrote revenue.png and summary.csv in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="hutch-analysis-")))
