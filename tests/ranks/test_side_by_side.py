"""Jobs that the tests run at the same time take nothing from each other."""

from pathlib import Path

from support import product
from support.ranks import MPI_SETTINGS, mpirun


def test_no_port_is_given_out_twice():
    ports = [product.free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)


def test_open_mpi_does_not_remove_the_directory_that_its_jobs_share():
    outcome = product.run("OMPI_MCA_orte_jobfam_session_dir", program="printenv",
                          launcher=mpirun("openmpi", 1), env=MPI_SETTINGS)
    own = Path(outcome.out.strip())
    assert outcome.status == 0 and not own.exists()
    assert own.parent.is_dir()
