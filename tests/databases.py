"""A database of each kind, filled and looked at by another client than deciban's."""

import secrets
import sqlite3
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from engines import quoted

ENGINES = ["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.other_programs)]
_TYPES = {
    "string": "TEXT",
    "double": "FLOAT8",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
    "date32[day]": "DATE",
    "timestamp[us]": "TIMESTAMP",
}


class Database(NamedTuple):
    engine: str
    path: str
    connect: Any

    def run(self, *statements):
        """The rows of the last, if it has any."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def fill(self, name, table):
        def literal(cell):
            is_bare = cell is None or isinstance(cell, int)
            text = repr(cell) if isinstance(cell, float) else str(cell).replace("'", "''")
            return ("NULL" if cell is None else text) if is_bare else f"'{text}'"

        columns = ", ".join(f"{quoted(f.name)} {_TYPES[str(f.type)]}" for f in table.schema)
        rows = (f"({', '.join(map(literal, row.values()))})" for row in table.to_pylist())
        self.run(
            f"CREATE TABLE {quoted(name)} ({columns})",
            f"INSERT INTO {quoted(name)} VALUES {', '.join(rows)}",
        )

    def tables(self):
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema IN "
        query += "('main', 'public')"
        found = self.run("SELECT name FROM sqlite_master" if self.engine == "sqlite" else query)
        return sorted(name for (name,) in found)


@contextmanager
def database(engine, folder, request):
    path = str(folder / f"shop.{engine}")
    if engine == "sqlite":
        yield Database(engine, path, lambda: sqlite3.connect(path, isolation_level=None))
    elif engine == "duckdb":
        import duckdb

        settings = {"autoinstall_known_extensions": False}
        yield Database(engine, path, lambda: duckdb.connect(path, config=settings))
    else:
        server, name = request.getfixturevalue("postgres_server"), f"shop_{secrets.token_hex(4)}"
        with server.connect(autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            yield Database(
                engine, server.url(name), lambda: server.connect(dbname=name, autocommit=True)
            )
            connection.execute(f"DROP DATABASE {name}")  # It fails if a connection is left open.


def customers(count=600):
    random = np.random.default_rng(0)
    leaves = random.random(count) < 0.4
    days = random.integers(19000, 19700, count) + 90 * leaves
    return pa.table(
        {
            "id": np.arange(count),
            "spend": pa.array(np.round(random.normal(50 + 20 * leaves, 15), 2), mask=days % 9 == 0),
            "calls": pa.array(random.poisson(2 + 2 * leaves), mask=np.arange(count) < 40),
            'home "town"': np.where(random.random(count) < 0.3 + 0.4 * leaves, "Porto", "Évora"),
            "member": random.random(count) < 0.7 - 0.3 * leaves,
            "joined": pa.array(days.astype(np.int32)).cast(pa.date32()),
            "seen": pa.array(days * 86_400_000_000 + 3_600_000_000 * (days % 24)).cast(
                "timestamp[us]"
            ),
            "leaves": np.where(leaves, "yes", "no"),
        }
    )
