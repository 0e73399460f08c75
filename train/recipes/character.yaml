# Fine-tunes the default model on a few dialogues of one character. This is the default recipe of a run that continues
# an adapter with a marked last query.
model_name_or_path: bundled:character
recall_in_training: true
num_train_epochs: 3
per_device_train_batch_size: 8
learning_rate: 1.3e-4  # A higher rate gives more of a dialect, and more garbled replies.
num_distractors: 1
distractors_from_batch: true
exercise_share: 1  # Replay synthetic dialogues, to prevent catastrophic forgetting.
