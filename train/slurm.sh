#!/usr/bin/env bash
# sbatch --nodes=4 train/slurm.sh --config=ecapa_paper --data_dir=/shared/data --workdir=/shared/runs/ecapa
# sbatch --nodes=4 train/slurm.sh evaluate --config=cascade --data=/shared/libri_dev --workdir=/shared/eval
#
# The command is `train`, unless the first argument is `evaluate` or `anonymize`. Every node must see the directories.
# This starts one task per GPU. For one task per node, pass `--ntasks-per-node=1 --cpus-per-task=64` to sbatch.
# --mem=0 asks for all of a node's memory, since each task holds the data's index.
#SBATCH --job-name=vpjax
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

command=train
case "${1:-}" in train | evaluate | anonymize) command=$1 && shift ;; esac

# In some versions of Slurm, srun doesn't inherit --cpus-per-task from sbatch.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" vpjax "$command" --distributed "$@"
status=$?
# 143: SIGTERM ended the run ahead of the time limit, and the next job resumes it.
if [ "$status" -eq 143 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
