"""The collective steps, and what becomes of them when a rank fails, over each transport."""

import itertools
import re
import signal
import time

import pytest

from support import product
from support.ranks import (DRIVER, MPI_SETTINGS, MPI_TIMEOUT_SEC, MPIS, Job, mpirun, name,
                           side_by_side, wait_for)

EVERY_STEP = ("barrier=20", *(f"{step}={scale}" for scale in (0, 1, 3000)
                              for step in ("gather", "allgather", "broadcast", "exchange")))
TIMEOUTS = {"socket": 3} | dict.fromkeys(MPIS, MPI_TIMEOUT_SEC)
each_comm = pytest.mark.parametrize("comm", TIMEOUTS)
each_mpi = pytest.mark.parametrize("mpi", MPIS)


def run(comm, num_ranks, *actions, without=None, **env):
    with Job(comm, num_ranks, *actions, env=env) as job:
        return job.finish(without), job.text()


def errors(text):
    """{rank: "status: message"}"""
    return {int(rank): said for rank, said in re.findall(r"\[ERROR\] on (-?\d+), (.*)", text)}


def reports(text, rank, figure):
    return [float(value) for value in re.findall(rf"rank {rank} of .* {figure} ([\d.]+)", text)]


def test_one_rank_takes_every_step_alone():
    outcome = product.run(*EVERY_STEP, "report", program=DRIVER)
    assert outcome.status == 0
    assert outcome.out.startswith("rank 0 of 1: steps 32,")


@each_comm
def test_every_byte_arrives_and_the_exit_status_survives(comm):
    beyond_any_buffer = [f"{step}=3000000" for step in ("allgather", "broadcast", "exchange")]
    statuses, text = run(comm, 5, *EVERY_STEP, *beyond_any_buffer, "report", "status=2")
    assert (statuses, errors(text)) == ({2}, {})
    assert sorted(re.findall(r"rank (\d) of 5: steps 35,", text)) == list("01234")
    assert "[WARN]" not in text


@pytest.mark.no_sanitizer("it measures memory")
def test_256_ranks_and_no_copy_for_each_receiver():
    actions = ("barrier=5", "exchange=8", "report@0", "allgather=2000", "report@0")
    statuses, text = run("socket", 256, *actions)
    assert statuses == {0}
    before_kib, after_kib = reports(text, 0, "peak KiB")
    gathered_kib = 256 * 3000 / 1024
    assert after_kib - before_kib < 32 * gathered_kib


def outlast_the_timeout(comm, is_at_the_end):
    timeout = TIMEOUTS[comm]
    busy = f"busy={timeout + 0.5}"
    actions = (f"{busy}@2",) if is_at_the_end else ("report", f"{busy}@0", "barrier", "report")
    statuses, text = run(comm, 3, "barrier", *actions, TB_TIMEOUT_SEC=timeout)
    assert statuses == {0} and "[WARN]" not in text, text
    if not is_at_the_end:
        before, after = reports(text, 1, "cpu")
        assert after - before < 0.25 * timeout


def test_busy_and_waiting_ranks_outlast_the_timeout_without_spinning():
    side_by_side(outlast_the_timeout, itertools.product(TIMEOUTS, (False, True)))


def test_a_pause_of_the_whole_job_blames_nobody():
    assert run("socket", 3, "barrier", "hang=4.5", "barrier=3", TB_TIMEOUT_SEC=3)[0] == {0}


@pytest.mark.parametrize("victim", (0, 2))
@pytest.mark.parametrize("others", ("barrier", "allgather=9", "exchange=9", "busy=50"))
def test_a_killed_rank_ends_the_others_at_once(victim, others):
    started = time.monotonic()
    statuses, text = run("socket", 4, "barrier", f"raise={signal.SIGKILL:d}@{victim}", others,
                         without=victim, TB_TIMEOUT_SEC=50)
    assert time.monotonic() - started < 20
    assert statuses == {1}
    assert errors(text) == {rank: f"ranks: {name(victim)} is lost: its connection closed"
                            for rank in range(4) if rank != victim}


@each_mpi
def test_a_killed_rank_ends_an_mpi_job(mpi):
    started = time.monotonic()
    statuses, _ = run(mpi, 3, "barrier", f"raise={signal.SIGKILL:d}@1", "barrier")
    assert statuses.isdisjoint({0, 2}) and time.monotonic() - started < 20


def stop_a_rank(comm, victim):
    timeout = TIMEOUTS[comm]
    statuses, text = run(comm, 4, "barrier", f"raise={signal.SIGSTOP:d}@{victim}", "busy=50@1",
                         "exchange=9", without=victim, TB_TIMEOUT_SEC=timeout)
    verdict = f"ranks: {name(victim)} has been silent for {timeout} s (TB_TIMEOUT_SEC)"
    assert statuses.isdisjoint({0, 2})
    # Open MPI continues a rank before it kills it, so that one may say it too.
    assert {victim: verdict} | errors(text) == dict.fromkeys(range(4), verdict), text


def test_a_stopped_rank_is_named_and_no_other():
    side_by_side(stop_a_rank, itertools.product(TIMEOUTS, (0, 2)))


@pytest.mark.parametrize("victim", (0, 1))
def test_a_rank_that_lives_but_makes_no_progress_learns_that_it_was_the_one(victim):
    statuses, text = run("socket", 3, "barrier", f"hang=6@{victim}", "barrier", TB_TIMEOUT_SEC=3)
    verdict = f"ranks: {name(victim)} has been silent for 3 s (TB_TIMEOUT_SEC)"
    assert (statuses, errors(text)) == ({1}, dict.fromkeys(range(3), verdict))


@pytest.mark.no_sanitizer("rank 0 must make 30 MB well within the timeout")
def test_a_rank_that_stops_reading_is_named():
    with Job("socket", 3, "barrier", "report@2", "busy=0.5@0", "broadcast=30000000", "barrier",
             env={"TB_TIMEOUT_SEC": 2}) as job:
        wait_for(lambda: "rank 2 of 3" in job.text())
        time.sleep(0.1)
        job.processes[2].popen.send_signal(signal.SIGSTOP)
        assert job.finish(without=2) == {1}
        verdict = f"ranks: {name(2)} has been silent for 2 s (TB_TIMEOUT_SEC)"
        assert errors(job.text()) == {0: verdict, 1: verdict}


@each_comm
def test_the_others_hear_why_a_rank_gave_up(comm):
    statuses, text = run(comm, 3, "barrier", "abandon@2", "busy=50")
    told = f"ranks: {name(2)} cannot go on: out of patience"
    assert statuses.isdisjoint({0, 2})
    assert errors(text) == {0: told, 1: told, 2: "resource: out of patience"}


@each_comm
def test_the_others_hear_of_an_interrupt(comm):
    _, text = run(comm, 3, "barrier", f"raise={signal.SIGINT:d}@1", "barrier")
    told = f"ranks: {name(1)} was interrupted"
    assert errors(text) == {0: told, 1: "interrupted: interrupted", 2: told}


@each_comm
@pytest.mark.parametrize("stayer", (0, 1))
def test_a_rank_that_leaves_early_is_named(comm, stayer):
    statuses, text = run(comm, 2, "barrier", f"barrier@{stayer}")
    assert statuses != {0}
    assert errors(text) == {stayer: f"ranks: {name(1 - stayer)} left before the job was done"}


@each_comm
def test_ranks_in_different_steps_do_not_hang(comm):
    _, text = run(comm, 2, "barrier@0", "exchange@1")
    assert [("is out of step" in said) for said in errors(text).values()] == [True, True]


def stop_before_the_end(mpi, victim):
    _, text = run(mpi, 3, "barrier", "busy=0.5", f"raise={signal.SIGSTOP:d}@{victim}",
                  TB_TIMEOUT_SEC=MPI_TIMEOUT_SEC)
    verdict = f"{name(victim)} has been silent for {MPI_TIMEOUT_SEC} s"
    assert f"did not part in order: {verdict}" in text


def test_a_rank_that_never_comes_to_the_end_is_named():
    side_by_side(stop_before_the_end, itertools.product(MPIS, (0, 2)))


@each_mpi
def test_mpi_init_has_a_deadline(mpi):
    absent = (*mpirun(mpi, 1), "sleep", 50, ":", "-n", 1)
    outcome = product.run(program=DRIVER, launcher=absent, timeout=30,
                          env=MPI_SETTINGS | {"TB_TIMEOUT_SEC": 1})
    assert outcome.status != 0
    assert re.search(r"MPI_Init on \S+ did not return within 1 s", outcome.out)


@pytest.mark.parametrize("mpi, module", (MPIS, MPIS[::-1]))
def test_the_wrong_mpi_does_not_run_as_jobs_of_one_rank(mpi, module):
    statuses, text = run(mpi, 2, "report", TB_COMM=module)
    assert statuses != {0} and "of 1: steps" not in text
    assert f"the {module} module does not fit" in text


@each_mpi
def test_sockets_under_mpirun_need_an_address(mpi):
    statuses, text = run(mpi, 2, "report", TB_COMM="socket")
    assert statuses != {0} and "set TB_MASTER_ADDR" in text
    statuses, text = run(mpi, 2, "report", TB_COMM="socket", TB_MASTER_ADDR="127.0.0.1",
                         TB_MASTER_PORT=product.free_port())
    assert statuses == {0} and "over sockets, not MPI" in text and "rank 1 of 2: steps" in text
