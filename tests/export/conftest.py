from functools import partial

import engines
import pytest


@pytest.fixture(scope="package")
def postgres():
    if engines.postgres_programs() is None:
        pytest.skip("needs PostgreSQL")
    with engines.postgres() as run:
        yield run


@pytest.fixture
def scored(request, target):
    """Export a model for the `target` of the test, and run it on a table."""
    if target == "onnx":
        return engines.onnx
    if target == "spark":
        session = request.getfixturevalue("session")
        session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        request.addfinalizer(lambda: session.conf.set("spark.sql.session.timeZone", "UTC"))
        run = partial(engines.spark, session)
    else:
        run = request.getfixturevalue(target) if target == "postgres" else getattr(engines, target)
    return lambda model, table, **options: run(
        model.to_sql(engines.TABLE, dialect=target, **options), table
    )
