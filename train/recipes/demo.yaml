# A few minutes on a CPU: BART-base learns to answer from its persona, on the bundled model-written sample.
model_name_or_path: facebook/bart-base
train_file: sample:train
nli_file: sample:pairs
held_out_conversations: 4
num_distractors: 2
num_train_epochs: 2
nli_batch_size: 32
per_device_train_batch_size: 16
learning_rate: 1e-4
logging_steps: 10
dropout: 0
attention_dropout: 0
activation_dropout: 0
