"""The ledgers are plain Parquet. This reads them with DuckDB and pandas, and no beliefwax.

pip install duckdb pandas
python examples/read_ledgers.py out
"""

import sys
from pathlib import Path

import duckdb
import pandas as pd

# A belief is its last row, and `seq` says which that is.
BELIEFS = """
    SELECT agent, place, fairness, safety, episodes
    FROM read_parquet($files)
    QUALIFY seq = max(seq) OVER (PARTITION BY agent, place)
    ORDER BY fairness, agent, place
"""


def beliefs(store: Path) -> pd.DataFrame:
    return duckdb.execute(BELIEFS, {"files": f"{store}/tables/belief_updates/*.parquet"}).df()


def verdicts(store: Path) -> pd.DataFrame:
    """Sum `sign`, and never count rows: a late record takes a line back with a -1."""
    lines = pd.read_parquet(store / "tables" / "queen_lines")
    return lines.pivot_table("sign", index="engineer", columns="line", aggfunc="sum", fill_value=0)


if __name__ == "__main__":
    store = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    print(beliefs(store).head(), verdicts(store), sep="\n\n")
