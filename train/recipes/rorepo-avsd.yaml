# RoRePo on DSTC7-AVSD. The summary and the caption are the context's first utterance. Pass --train_file.
model_name_or_path: google-bert/bert-base-uncased
train_file: avsd:train
max_history: 10
num_train_epochs: 15
per_device_train_batch_size: 128
per_device_eval_batch_size: 128
learning_rate: 5e-4
max_grad_norm: 3
kl_annealing_batches: 6000
metric_for_best_model: f1
