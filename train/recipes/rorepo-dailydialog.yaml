# RoRePo on DailyDialog, with the paper's model size. The paper states no learning rate, batch size or number of epochs.
model_name_or_path: google-bert/bert-base-uncased
train_file: dailydialog:train
num_train_epochs: 30
per_device_train_batch_size: 128
per_device_eval_batch_size: 128
learning_rate: 5e-4
max_grad_norm: 3
kl_annealing_batches: 12000
metric_for_best_model: f1
