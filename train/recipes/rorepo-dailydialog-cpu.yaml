# RoRePo on DailyDialog for a CPU: fewer epochs, less dropout, a faster output layer and a shorter pass of BERT.
model_name_or_path: google-bert/bert-base-uncased
train_file: dailydialog:train
num_train_epochs: 9
per_device_train_batch_size: 128
per_device_eval_batch_size: 128
learning_rate: 1.5e-3
warmup_steps: 0.02
max_grad_norm: 3
kl_annealing_batches: 5300
metric_for_best_model: f1
max_eval_turns: 1500
dropout: 0.1
common_pieces: 2047
bert_occurrences: 2
