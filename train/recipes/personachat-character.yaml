# Fine-tunes `bundled:personachat` on a few dialogues of one character. This is the default recipe of a run that
# continues an adapter with retrieval and a contradiction classifier.
model_name_or_path: bundled:personachat
recall_in_training: true
num_train_epochs: 3
per_device_train_batch_size: 8
learning_rate: 2e-4
num_distractors: 2
distractors_from_batch: true
# Replay synthetic dialogues and the contradiction classifier's pairs, to prevent catastrophic forgetting.
exercise_share: 0.5
nli_file: sample:pairs
max_nli_pairs: 4
nli_batch_size: 8
mix_stages: true
