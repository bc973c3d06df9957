"""Jobs that the tests run at the same time take nothing from each other."""

import socket
from pathlib import Path

import pytest

from support import product
from support.ranks import MPI_SETTINGS, mpirun


def test_a_port_stays_reserved_for_the_job_that_was_given_it():
    address = ("127.0.0.1", product.free_port())
    with socket.socket() as other, pytest.raises(OSError, match="already in use"):
        other.bind(address)
    socket.create_server(address).close()


def test_open_mpi_does_not_remove_the_directory_that_its_jobs_share():
    outcome = product.run("OMPI_MCA_orte_jobfam_session_dir", program="printenv",
                          launcher=mpirun("openmpi", 1), env=MPI_SETTINGS)
    own = Path(outcome.out.strip())
    assert outcome.status == 0 and not own.exists()
    assert own.parent.samefile(MPI_SETTINGS["OMPI_MCA_orte_top_session_dir"])
