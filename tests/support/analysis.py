"""An afternoon of ordinary data analysis, one snippet at a time, and the file that it starts from."""

import random

PACKAGES = ["pandas", "duckdb", "scikit-learn", "seaborn", "openpyxl", "polars", "joblib", "psutil"]

STEPS = {
    "pandas": """
import pandas as pd
df = pd.read_csv("sales.csv", parse_dates=["day"])
df.groupby("region").revenue.sum().to_csv("by_region.csv")
len(df)
""",
    "duckdb": """
import duckdb
duckdb.sql("select product, avg(price) from 'sales.csv' group by 1").df().to_csv("by_product.csv")
duckdb.sql("select current_setting('memory_limit'), current_setting('threads')").fetchall()[0]
""",
    "scikit-learn": """
from sklearn.ensemble import RandomForestRegressor
X, y = pd.get_dummies(df[["region", "units", "price", "discount"]]), df.revenue
model = RandomForestRegressor(n_estimators=3, max_depth=6, random_state=0).fit(X, y)
""",
    "seaborn": """
import matplotlib.pyplot as plt, seaborn as sns
sns.histplot(df, x="revenue", hue="region", bins=30)
plt.savefig("revenue.png")
plt.close()
""",
    "cross_val_score": """
from sklearn.model_selection import cross_val_score
cross_val_score(model, X, y, cv=2, n_jobs=2).tolist()
""",
    "to_excel": "df.to_excel('sales.xlsx', index=False)",
}


def sales_csv(size=19 * 10**6):
    chance = random.Random(15)
    lines, length = ["id,day,region,product,customer,units,price,discount,revenue\n"], 0
    while length < size:
        units, price, discount = chance.randint(1, 20), chance.uniform(1, 500), chance.random() / 4
        lines.append(
            f"{len(lines)},2025-{chance.randint(1, 12):02}-{chance.randint(1, 28):02},"
            f"{chance.choice(['north', 'south', 'east', 'west'])},product-{chance.randrange(200)},"
            f"customer-{chance.randrange(50_000)},{units},{price:.2f},{discount:.3f},"
            f"{units * price * (1 - discount):.2f}\n"
        )
        length += len(lines[-1])
    return "".join(lines)
