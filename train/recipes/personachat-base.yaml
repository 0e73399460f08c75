# BART-base on ConvAI2 with the original personas, and BART's <s> at the start of each reply.
model_name_or_path: facebook/bart-base
train_file: convai2:train_self_original
nli_file: dnli:train
max_nli_pairs: 20000
num_train_epochs: 3
per_device_train_batch_size: 16
learning_rate: 1e-4
generation_num_beams: 2
