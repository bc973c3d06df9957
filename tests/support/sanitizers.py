"""Collects what the sanitizers report, from every process that a test starts."""

import re

from support import packages, product

SUPPRESSIONS = product.SOURCE_DIR / "tests/data/suppressions"

OPTIONS = {
    # Shims and ibsim are preloaded. GCC 12's leak check crashes on the thread-local data of a
    # module if it tracks that itself.
    "ASAN_OPTIONS": "verify_asan_link_order=0:intercept_tls_get_addr=0:handle_abort=1:"
                    f"allocator_may_return_null=1:suppressions='{SUPPRESSIONS}/address.txt'",
    "LSAN_OPTIONS": f"print_suppressions=0:suppressions='{SUPPRESSIONS}/leak.txt'",
    # Beside GCC's address sanitizer only its summary reaches the log; the abort adds the stack.
    "UBSAN_OPTIONS": "print_summary=1:report_error_type=1:abort_on_error=1",
    "TSAN_OPTIONS": "allocator_may_return_null=1:atexit_sleep_ms=0:"
                    f"suppressions='{SUPPRESSIONS}/thread.txt'",
}

# A process that is killed during its leak check, and a refused allocation that the caller sees.
HARMLESS = re.compile("Unable to get registers from thread|was not suspended|failed to allocate 0x")


def enabled():
    """The sanitizers of the build under test."""
    if not (product.BUILD_DIR / "CMakeCache.txt").exists():
        return set()
    return set(packages.cache_of(product.BUILD_DIR)["TB_SANITIZE"].split(",")) - {""}


def settings(directory):
    """The environment under which each process writes its reports into `directory`."""
    return {name: f"{options}:log_path='{directory}/report':log_exe_name=1"
            for name, options in OPTIONS.items()}


def mpi_settings():
    """What a process needs besides, if it loads an MPI."""
    if not enabled():
        return {}
    return {"LD_PRELOAD": product.BUILD_DIR / "tests/doubles/common/libtb_keep_loaded.so",
            "LSAN_OPTIONS": "print_suppressions=0:malloc_context_size=2:"
                            f"suppressions='{SUPPRESSIONS}/mpi_leak.txt'",
            # MPI's use of hwloc's plug-ins takes over a second a rank under a sanitizer.
            "HWLOC_PLUGINS_PATH": "/nonexistent",
            "UCX_MEM_EVENTS": "no"}  # its hooks on mmap clash with the sanitizers' own


def take_reports(directory):
    """The text of the reports since the last call."""
    reports = []
    for path in sorted(directory.iterdir()):
        text = path.read_text(errors="replace")
        path.unlink()
        if not all(map(HARMLESS.search, text.splitlines())):
            reports.append(f"{path.name}:\n{text}")
    return "\n".join(reports)
