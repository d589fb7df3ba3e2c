#!/usr/bin/env bash
#SBATCH --job-name=flopcast-nightly
#SBATCH --nodes=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=01:00:00
#
# Times a job's kernels under two ROCm installs in alternation, and fails if the candidate slows the job.
#   sbatch nightly.sbatch job.toml /opt/rocm-6.4.2 /opt/rocm-7.0.1
set -euo pipefail

job=$1 current=$2 candidate=$3
night=${FLOPCAST_REPORTS:-reports}/$(date -u +%Y%m%dT%H%M%SZ)
mkdir -p "$night"

flopcast bench "$job" --backend rocm --runs 3 \
    --rocm-path "$current" --out "$night/current.json" \
    --rocm-path "$candidate" --out "$night/candidate.json"

flopcast compare "$night/current.json" "$night/candidate.json" --job "$job" --step-threshold 1% \
    --html "$night/report.html" --markdown "$night/report.md" --junit "$night/report.xml"
