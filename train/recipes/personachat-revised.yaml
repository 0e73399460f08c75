# The paper's method on ConvAI2 with the revised personas: the right half of Table 1.
model_name_or_path: facebook/bart-large
train_file: convai2:train_self_revised
nli_file: dnli:train
entailment_slots: 10
discourse_slots: 10
reply_starts_with_bos: false  # As in the authors' code, like memory_init_std and warmup_steps.
memory_init_std: 1.0
warmup_steps: 0
max_history: 7
num_distractors: 4  # Table 2's results in brackets use 14.
num_train_epochs: 20
nli_batch_size: 64
per_device_train_batch_size: 16  # The paper's 2 x 8.
learning_rate: 8e-6
generation_num_beams: 2
