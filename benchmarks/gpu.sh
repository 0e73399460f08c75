#!/usr/bin/env bash
# Run the model tests on CUDA, and print the speed tables for BART-large with random weights. The script needs no
# downloads or installed lmedr, and times out after nine minutes. `--tiny` is a dry run that needs no GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
ln -s "$PWD" "$temp_directory/lmedr"
export PYTHONPATH="$temp_directory" HF_HUB_OFFLINE=1 HF_HOME="$temp_directory/cache"

device=cuda seconds=4 batch_size=128
if [ "${1:-}" = --tiny ]; then
  device=imitation seconds=0.2 batch_size=8
fi
deadline=$((SECONDS + 535))
run_with_deadline() { timeout $((deadline > SECONDS ? deadline - SECONDS : 1)) "$python" "$@"; }

status=0
LMEDR_TEST_DEVICE=$device run_with_deadline -m pytest -q tests/devices/checks_on_device.py || status=1
run_with_deadline benchmarks/synthetic_inputs.py "$temp_directory" "$@"
flags=(--model "$temp_directory/bart" --seconds "$seconds" --batch_size "$batch_size")
run_with_deadline benchmarks/speed.py "$temp_directory/dialogues.jsonl" "$temp_directory/dialogues.jsonl" "${flags[@]}"
run_with_deadline benchmarks/recipes.py "$temp_directory/dialogues.jsonl" "${flags[@]}"
exit $status
