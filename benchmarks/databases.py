"""Training from PostgreSQL, against `pandas.read_sql` with scikit-learn. Needs 1 GB of disk."""

import io
import sys
import tempfile
from pathlib import Path

import adult
import pyarrow as pa
import pyarrow.csv
from measure import COMMAND, process, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

ROWS = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
PEER = f"""
import sys, pandas, psycopg
sys.path.append({str(Path(__file__).parent)!r})
from glued import Glued

Glued().fit(pandas.read_sql("SELECT * FROM adult", psycopg.connect(sys.argv[1])))
"""


def fill(connection, table):
    columns = (f'"{f.name}" {"text" if f.type == pa.string() else "float8"}' for f in table.schema)
    connection.execute(f"CREATE TABLE adult ({', '.join(columns)})")
    with connection.cursor().copy("COPY adult FROM STDIN (FORMAT csv)") as copy:
        for batch in table.to_batches(100_000):
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(batch, text := io.BytesIO(), options)
            copy.write(text.getvalue())
    connection.execute("VACUUM ANALYZE adult")
    connection.execute(f"CREATE VIEW tenfold AS {' UNION ALL '.join(['TABLE adult'] * 10)}")


if __name__ == "__main__":
    with servers.postgres() as server, tempfile.TemporaryDirectory() as scratch:
        with server.connect(autocommit=True) as connection:
            fill(connection, adult.table(ROWS))
        train = [COMMAND, "train", server.url(), "--plain", "-o", Path(scratch) / "model"]
        ours, memory = process([*train, "--table", "adult"], 3)
        _, more_memory = process([*train, "--table", "tenfold"])
        peer, peer_memory = process([sys.executable, "-c", PEER, server.url()])
    name, detail = "plain train from PostgreSQL", f"{ours:.3g} s against {peer:.3g} s"
    report(name, peer / ours, at_least=5, unit="×", detail=detail)
    report(
        "  peak memory", memory, at_most=400, unit=" MB", detail=f"against {peer_memory:,.0f} MB"
    )
    report("  peak memory at ten times the rows", more_memory / memory, at_most=1.3, unit="×")
