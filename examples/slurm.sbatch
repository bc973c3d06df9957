#!/bin/bash
# The bandwidth of every NIC pair in a Slurm allocation:
#
#   sbatch --nodes=16 examples/slurm.sbatch
#
# TransferBench must be on the PATH of every node. Add your site's partition and GPU options.
#SBATCH --job-name=transferbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=00:30:00
set -eu

export NIC_TRAFFIC_CLASS=${NIC_TRAFFIC_CLASS:-128}
export OUTPUT_JSON=transferbench-$SLURM_JOB_ID.json
# Keeps other users of the network out of the job.
TB_JOB_TOKEN=$(od -A n -N 16 -t x1 /dev/urandom | tr -d ' \n')
export TB_JOB_TOKEN

# A rank needs every processor of its node, to put each thread beside its device, and the node's
# own limit on locked memory. With --mpi=pmix (Open MPI) or --mpi=pmi2 (MPICH) the ranks talk
# through MPI; with --mpi=none, over sockets.
srun --mpi=none --cpus-per-task="$SLURM_CPUS_ON_NODE" --cpu-bind=none --propagate=NONE \
    TransferBench nicp2p
