# accelerate launch --config_file train/ddp.yaml train/run_two_stage.py RECIPE --output_dir D
# One process per GPU, on one machine with eight GPUs. Flags such as --num_processes override these lines.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
machine_rank: 0
num_processes: 8
gpu_ids: all
mixed_precision: 'no'  # The run's --bf16 sets the precision, and defaults to true if the hardware supports it.
rdzv_backend: static
same_network: true
use_cpu: false
