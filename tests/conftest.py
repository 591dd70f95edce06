"""Makes a sanitizer's report fail the test, whichever process it came from."""

import os
import signal
import time

import pytest

pytest.register_assert_rewrite("harness", "libraries", "tests")

from harness import CULPRIT, SANITIZER_EXIT_CODE  # noqa: E402


def pytest_configure():
    # A shell starts its background jobs deaf to Ctrl-C, and the tests' children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup():
    if time.time() > float(os.environ.get("CULPRIT_TEST_DEADLINE", "inf")):
        pytest.skip("CI has run out of time on this machine")


@pytest.fixture(scope="session", autouse=True)
def sanitizer_logs(tmp_path_factory, sanitized):
    # Files, because nobody sees the exit code of the collector or of a replay's child.
    folder = tmp_path_factory.mktemp("sanitizer")
    common = f"exitcode={SANITIZER_EXIT_CODE}:log_path={folder}/report"
    # A plain job may load the emulator, and with it the sanitizer, after other libraries.
    order = ":verify_asan_link_order=0" if sanitized else ""
    settings = {
        "ASAN_OPTIONS": f"{common}:allocator_may_return_null=1{order}",
        "UBSAN_OPTIONS": f"{common}:halt_on_error=1:print_stacktrace=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, f"{value}:{os.environ.get(name, '')}")
        yield folder


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_logs):
    yield
    reports = []
    for log in sanitizer_logs.iterdir():
        reports.append(log.read_text(errors="replace"))
        log.unlink()
    errors = [text for text in reports if "ERROR: " in text or "runtime error: " in text]
    if errors:
        pytest.fail("\n".join(errors), pytrace=False)


@pytest.fixture(scope="session")
def sanitized():
    return b"libasan" in CULPRIT.read_bytes()
