# BART-base on DSTC7-AVSD, with BART's <s> at the start of each reply. Pass --train_file.
model_name_or_path: facebook/bart-base
train_file: avsd:train
nli_file: mnli:train
max_nli_pairs: 20000
entailment_slots: 20
discourse_slots: 5
use_choice_head: false
max_history: 10
num_train_epochs: 3
per_device_train_batch_size: 16
learning_rate: 5e-5
generation_num_beams: 5
