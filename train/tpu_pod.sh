#!/usr/bin/env bash
# train/tpu_pod.sh POD ZONE --config=conformer_parakeet --data_dir=gs://bucket/data --workdir=gs://bucket/runs/asr
#
# The command is `train`, unless the third argument is `evaluate` or `anonymize`. Every worker needs Python 3.14, and
# `vpjax[tpu]` on its PATH. JAX finds the other workers by itself. After a preemption, the same command resumes.
#
# The run is detached from SSH, and appends to ~/vpjax.log on each worker. If the connection drops, it goes on. To stop
# it with a checkpoint, run `kill $(cat ~/vpjax.pid)` on any worker.
set -euo pipefail
pod=$1 zone=$2
shift 2
command=train
case "${1:-}" in train | evaluate | anonymize) command=$1 && shift ;; esac

# This function runs on each worker. It shows the log until the run ends, and returns the run's exit code.
start_worker() {
  if [ -f ~/vpjax.pid ] && grep -qs vpjax "/proc/$(cat ~/vpjax.pid)/cmdline"; then
    echo "A run is in progress on $HOSTNAME. Its log is ~/vpjax.log." >&2
    return 2
  fi
  touch ~/vpjax.log
  local log_size pid
  log_size=$(wc -c < ~/vpjax.log)
  setsid nohup vpjax "$@" < /dev/null >> ~/vpjax.log 2>&1 &
  pid=$!
  echo "$pid" > ~/vpjax.pid
  tail --follow --pid="$pid" --bytes="+$((log_size + 1))" ~/vpjax.log &
  wait "$pid"
  local status=$?
  wait
  rm -f ~/vpjax.pid
  return "$status"
}

script="$(declare -f start_worker); start_worker $command --distributed $(printf '%q ' "$@")"
gcloud compute tpus tpu-vm ssh "$pod" --zone="$zone" --worker=all --command="bash -lc $(printf %q "$script")"
