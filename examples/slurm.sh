#!/bin/bash
# Runs a command on a Ray cluster that lasts for one Slurm job. It has never been launched under Slurm.
#
#   sbatch examples/slurm.sh hybridray run /lustre/archive books job.py --spill shared:/lustre/tmp
#
# Submit it from an environment with hybridray[cluster], in a folder that every node mounts.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=4:00:00
set -euo pipefail

head=$SLURMD_NODENAME
RAY_ADDRESS=$(hostname):$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_ADDRESS RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

wait_for_nodes() {
    timeout 300 python -c '
import sys, time, ray
ray.init(logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)' "$1"
}

# Slurm ends these steps with the job.
srun --nodes=1 --ntasks=1 --nodelist="$head" \
    ray start --block --head --port="${RAY_ADDRESS##*:}" --include-dashboard=false &
if ((SLURM_JOB_NUM_NODES > 1)); then
    srun --nodes=$((SLURM_JOB_NUM_NODES - 1)) --ntasks=$((SLURM_JOB_NUM_NODES - 1)) --exclude="$head" \
        ray start --block --address="$RAY_ADDRESS" &
fi
wait_for_nodes "$SLURM_JOB_NUM_NODES"

"$@"
