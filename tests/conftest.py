import os
import shutil
import sys

import pytest
import servers

PROGRAMS = {"browser", "postgres_server", "s3_server"}
PHONE = {"width": 360, "height": 740}
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if PROGRAMS.intersection(item.fixturenames) or item.path.parent.name == "clusters":
            item.add_marker(pytest.mark.other_programs)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (program := shutil.which("chromium")) is None:
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        # Chromium's sandbox cannot run as root.
        chromium = driver.chromium.launch(
            executable_path=program, args=OFFLINE, chromium_sandbox=os.geteuid() != 0
        )
        yield chromium.new_context(viewport=PHONE)
        chromium.close()


@pytest.fixture(scope="session")
def postgres_server():
    if servers.postgres_programs() is None:
        pytest.skip("needs PostgreSQL")
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS")
    with servers.seaweedfs() as server:
        yield server


@pytest.fixture(scope="session")
def session(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="needs the spark extra")
    if not (shutil.which("java") or "JAVA_HOME" in os.environ):
        pytest.skip("needs Java 17 or later")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as own:
            yield own
