"""Runs the checks in tests/gpu/check*.c, on real GPUs or on a double."""

import os
import subprocess

import pytest

from support import product

SKIP_STATUS = 77

# What chooses the GPUs and finds their runtime must come from the caller.
ENV = {name: value for name, value in os.environ.items()
       if name == "LD_LIBRARY_PATH" or name.endswith("_VISIBLE_DEVICES")}


def run(check, first_seed, num_seeds, env, launcher=(), timeout=600):
    """What the check printed. Fails the test if it failed, and skips it if there is no GPU."""
    command = [*launcher, product.BUILD_DIR / "gpu_check", check, first_seed, num_seeds]
    done = subprocess.run([str(word) for word in command], env=product.environment(env),
                          text=True, capture_output=True, timeout=timeout)
    if done.returncode == SKIP_STATUS:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{num_seeds} cases passed" in done.stdout
    return done.stdout
