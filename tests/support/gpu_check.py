"""Runs the checks in tests/gpu/check*.c, on real GPUs or on a double."""

import subprocess

import pytest

from support import product

SKIP_STATUS = 77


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
