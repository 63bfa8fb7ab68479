import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames or item.path.parent.name == "clusters":
            item.add_marker(pytest.mark.other_programs)
