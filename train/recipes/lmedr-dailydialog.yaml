# LMEDR on BART-base and DailyDialog, to compare with RoRePo. The corpus has no personas, so no entailment memory.
model_name_or_path: facebook/bart-base
train_file: dailydialog:train
variant: without_erm
use_choice_head: false
num_train_epochs: 5
per_device_train_batch_size: 32
learning_rate: 1e-4
generation_num_beams: 1
