#!/bin/bash
# Runs capbench on a Ray that lives as long as this Slurm job. The arguments are those of `run`:
#
#   sbatch --nodes 4 --cpus-per-task 16 slurm.sh paper --policy mine.py
#
# Submit from a folder that all nodes share, with capbench's environment activated. The results go
# to ./capbench-results, or to MLFLOW_TRACKING_URI. If time runs out, submit it again to resume.
#SBATCH --job-name=capbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00
set -euo pipefail

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

# Other jobs may share these nodes. So no port is fixed, and nothing here calls `ray stop`.
free_port() { python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])'; }
port=$(free_port)
address=$(hostname):$port
ray_start=(ray start --block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
  --object-store-memory=268435456)

# The head plays no trials. The file in its private home keeps it from asking cloud metadata
# addresses where it is.
scratch=$(mktemp -d /tmp/capbench-XXXXXX)
trap 'kill $(jobs -p) || true; wait; rm -rf "$scratch"' EXIT
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch "${ray_start[@]}" --head --port="$port" --num-cpus=0 --include-dashboard=false \
  --ray-client-server-port="$(free_port)" --temp-dir="$scratch" >"$scratch/head.log" 2>&1 &
head=$!
until grep -qs 'Ray runtime started' "$scratch/head.log"; do
  kill -0 "$head" || { cat "$scratch/head.log"; exit 1; }
  sleep 1
done

# Ray would count every core and all the memory of a node, and not only this job's.
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
((megabytes == 0)) || ray_start+=(--memory=$((megabytes * 1024 * 1024)))
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${ray_start[@]}" --address="$address" \
  --num-cpus="$SLURM_CPUS_PER_TASK" >/dev/null &

capbench run "$@" --address "$address" || {
  status=$?
  kill -0 "$head" 2>/dev/null || cat "$scratch/head.log"
  exit $status
}
