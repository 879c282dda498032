#!/usr/bin/env bash
# One run over several nodes, with one process on each that uses all of the node's GPUs.
#   sbatch --nodes=4 --gpus-per-node=8 launch/slurm.sh --config=configs/itmo.py:paper [FLAG...]
# Submit it from an environment that has gunet-jax[cuda12], in a folder that all nodes share.
# Five minutes before the time limit the run saves and stops; submit it again to resume.
#SBATCH --job-name=gunet
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --signal=TERM@300
set -euo pipefail
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export COORDINATOR=$first:${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
# Single quotes, since each node has its own SLURM_PROCID.
srun --ntasks="$SLURM_JOB_NUM_NODES" bash -c 'exec python -m gunet_jax.main "$@" \
  --coordinator="$COORDINATOR" --host_count="$SLURM_NTASKS" --host_index="$SLURM_PROCID"' gunet "$@"
