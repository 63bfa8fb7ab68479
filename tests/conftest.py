import os
import shutil

import pytest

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
        if "browser" in item.fixturenames or item.path.parent.name == "clusters":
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
