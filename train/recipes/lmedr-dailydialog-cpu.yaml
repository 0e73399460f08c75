# `lmedr-dailydialog` for a CPU: one encoder pass per dialogue and speaker, and LoRA on frozen weights.
model_name_or_path: facebook/bart-base
train_file: dailydialog:train
variant: without_erm
use_choice_head: false
one_pass_encoder: true
lora_rank: 32
bow_from_frequencies: true
dropout: 0
attention_dropout: 0
activation_dropout: 0
num_train_epochs: 1
per_device_train_batch_size: 32
learning_rate: 1e-3
context_dropout: 0.1
max_eval_turns: 500
generation_num_beams: 1
