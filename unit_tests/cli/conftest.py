import pytest

pytest.register_assert_rewrite("driver")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_configure(config):
    config.addinivalue_line("markers", "measures_memory: bounds the resident set, which a sanitizer swells")
