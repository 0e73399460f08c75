# The paper's method on DSTC7-AVSD: Table 4. AVSD must be downloaded manually, so pass --train_file.
model_name_or_path: facebook/bart-large
train_file: avsd:train
nli_file: mnli:train
entailment_slots: 20
discourse_slots: 5
use_choice_head: false
reply_starts_with_bos: false  # As in the authors' code, like memory_init_std and warmup_steps.
memory_init_std: 1.0
warmup_steps: 0
max_history: 10
num_train_epochs: 20
nli_batch_size: 64
per_device_train_batch_size: 16
learning_rate: 8e-6
generation_num_beams: 5
