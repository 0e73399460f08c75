# `personachat-fast` with only the paper's components, for its Table 6: no contradiction classifier, synthetic
# dialogues, retrieval or reranking.
model_name_or_path: facebook/bart-base
train_file: convai2:train_self_original_no_cands
nli_file: dnli:train
max_nli_pairs: 20000
one_pass_encoder: true
lora_rank: 32
num_distractors: 2
distractors_from_batch: true
pool_wrong_replies: true
bow_from_frequencies: true
dropout: 0
attention_dropout: 0
activation_dropout: 0
num_train_epochs: 1
per_device_train_batch_size: 22
learning_rate: 1e-3
generation_num_beams: 2
