import pytest

CTEST_SKIP = 77


def pytest_sessionfinish(session, exitstatus):
    """Lets CTest show a file whose tests were all skipped as skipped, not as passed."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = CTEST_SKIP
