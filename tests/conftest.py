import os
import random
import re
import tempfile
import threading
from collections import Counter
from http.server import ThreadingHTTPServer
from pathlib import Path

# Set before the imports below, so that tests use no network, no GPU and none of the user's caches or tokens.
HF_HOME_DIRECTORY = tempfile.TemporaryDirectory(prefix="lmedr-tests-")
os.environ.update(HF_HOME=HF_HOME_DIRECTORY.name, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
if os.environ.get("LMEDR_TEST_DEVICE") != "cuda":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
for variable in ("HF_TOKEN", "HF_ASSETS_CACHE", "HF_HUB_CACHE", "HF_MODULES_CACHE", "HF_DATASETS_CACHE"):
    os.environ.pop(variable, None)

import pytest  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from helpers import build_tiny_lmedr, write_dailydialog, write_jsonl  # noqa: E402

from lmedr import LmedrTokenizer, RorepoTokenizer  # noqa: E402
from lmedr.app.cli import main  # noqa: E402
from lmedr.corpora import read_dialogues  # noqa: E402

transformers.logging.disable_progress_bar()


def read_sample_sentences():
    dialogues = read_dialogues("sample:train")
    return [
        f" {text}"
        for dialogue in dialogues
        for text in (*dialogue.persona, *(utterance.text for utterance in dialogue.utterances))
    ]


@pytest.fixture(scope="session")
def data_directory():
    """The directory of the downloaded corpora."""
    if "LMEDR_DATA" not in os.environ:
        pytest.skip("LMEDR_DATA is not set to the directory of the downloaded corpora")
    return Path(os.environ["LMEDR_DATA"])


@pytest.fixture(scope="session")
def bart_directory(tmp_path_factory):
    """A tiny random BART checkpoint, with a tokenizer trained on the bundled sample."""
    directory = tmp_path_factory.mktemp("bart")
    special_tokens = {token: token_id for token_id, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    tokenizer = transformers.BartTokenizer(vocab=special_tokens).train_new_from_iterator(read_sample_sentences(), 700)
    tokenizer.save_pretrained(directory)
    torch.manual_seed(0)
    config = transformers.BartConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        init_std=0.2,
        attention_dropout=0.1,
        activation_dropout=0.1,
        max_position_embeddings=192,
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")},
        **{
            f"{stack}_{name}": size
            for stack in ("encoder", "decoder")
            for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 64))
        },
    )
    transformers.BartForConditionalGeneration(config).save_pretrained(directory)
    return directory


@pytest.fixture
def tokenizer(bart_directory):
    return LmedrTokenizer.from_bart(str(bart_directory))


@pytest.fixture
def model(bart_directory, tokenizer):
    return build_tiny_lmedr(bart_directory, tokenizer)


@pytest.fixture(scope="session")
def train_flags(bart_directory):
    """The flags of a one-second run: two epochs, each with 2 steps of stage 1 and 3 of stage 2."""
    return [
        *("train", "--model_name_or_path", str(bart_directory)),
        *("--train_file", "sample:train", "--max_train_turns", "24"),
        *("--max_nli_pairs", "16", "--nli_batch_size", "8", "--max_eval_turns", "9", "--num_train_epochs", "2"),
        *("--learning_rate", "3e-3", "--bf16", "false", "--disable_tqdm", "true", "--generation_max_length", "12"),
    ]


@pytest.fixture(scope="session")
def lmedr_directory(train_flags, tmp_path_factory):
    """The output directory of that run. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("trained") / "model"
    main([*train_flags, "--output_dir", str(directory)])
    return directory


@pytest.fixture(scope="session")
def adapter_flags(train_flags):
    """The flags of the same run with the one-pass encoder and LoRA."""
    return [*train_flags, "--one_pass_encoder", "--lora_rank", "4", "--max_history", "3"]


@pytest.fixture(scope="session")
def adapter_directory(adapter_flags, tmp_path_factory):
    """The output directory of that run, saved as an adapter. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("adapter") / "model"
    main([*adapter_flags, "--keep_adapter", "--output_dir", str(directory)])
    return directory


@pytest.fixture(scope="session")
def character_directory(adapter_flags, bert_directory, tmp_path_factory):
    """The recipe of `bundled:personachat` on a tiny model, saved as an adapter. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("character") / "model"
    flags = [
        *(*adapter_flags[1:], "--nli_file", "sample:pairs"),
        *("--exercise_share", "1", "--recall_model", str(bert_directory)),
    ]
    main(
        ["train", "personachat-fast", *flags, "--num_candidates", "3", "--keep_adapter", "--output_dir", str(directory)]
    )
    return directory


@pytest.fixture(scope="session")
def cased_character_directory(adapter_flags, bert_directory, tmp_path_factory):
    """The recipe of `bundled:character` on a tiny model, saved as an adapter. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("cased_character") / "model"
    flags = [*adapter_flags[1:], "--recall_model", str(bert_directory)]
    main(["train", "character-base", *flags, "--keep_adapter", "--output_dir", str(directory)])
    return directory


@pytest.fixture(scope="session")
def bert_directory(tmp_path_factory):
    """A tiny random BERT checkpoint."""
    directory = tmp_path_factory.mktemp("bert")
    # The WordPiece trainer gives another vocabulary in each process, so this one is the characters and common words.
    word_counts = Counter(re.findall(r"\w+|\S", "".join(read_sample_sentences()).lower()))
    characters = sorted(set("".join(word_counts)))
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *characters,
        *(f"##{character}" for character in characters),
    ]
    pieces = list(dict.fromkeys([*pieces, *(word for word, _ in word_counts.most_common())]))[:400]
    tokenizer = transformers.BertTokenizer(vocab={piece: piece_id for piece_id, piece in enumerate(pieces)})
    tokenizer.save_pretrained(directory)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    transformers.BertModel(config).save_pretrained(directory)
    return directory


@pytest.fixture
def rorepo_tokenizer(bert_directory):
    """RoRePo's tokenizer."""
    return RorepoTokenizer.from_bert(str(bert_directory))


@pytest.fixture(scope="session")
def dailydialog_directory(tmp_path_factory):
    """Sample dialogues in DailyDialog's format. The first two of the test split are training dialogues too."""
    directory = tmp_path_factory.mktemp("dailydialog")
    texts = [[utterance.text for utterance in dialogue.utterances[:5]] for dialogue in read_dialogues("sample:keeper")]
    for split, dialogues in {"train": texts[:10], "validation": texts[10:12], "test": texts[:2] + texts[12:15]}.items():
        write_dailydialog(directory / f"dialogues_{split}.txt", dialogues)
    return directory


@pytest.fixture(scope="session")
def rorepo_flags(bert_directory, dailydialog_directory):
    """The flags of a one-second RoRePo run: two epochs of 3 steps."""
    return [
        *("train", "rorepo-dailydialog", "--model_name_or_path", str(bert_directory), "--hidden_size", "16"),
        *("--train_file", str(dailydialog_directory / "dialogues_train.txt")),
        *("--num_train_epochs", "2", "--latent_size", "4"),
        *("--per_device_train_batch_size", "16", "--kl_annealing_batches", "5", "--generation_max_length", "8"),
        *("--bf16", "false", "--disable_tqdm", "true"),
    ]


@pytest.fixture(scope="session")
def rorepo_directory(rorepo_flags, tmp_path_factory):
    """The output directory of that run. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("rorepo") / "model"
    main([*rorepo_flags, "--output_dir", str(directory)])
    return directory


@pytest.fixture(scope="session")
def build_constant_classifier(bert_directory, tmp_path_factory):
    """A factory for an NLI classifier checkpoint that always predicts its first label."""

    def build_classifier(*labels):
        directory = tmp_path_factory.mktemp("judge")
        classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
            bert_directory, id2label=dict(enumerate(labels))
        )
        classifier.classifier.bias.data[0] = 100
        classifier.save_pretrained(directory)
        transformers.AutoTokenizer.from_pretrained(bert_directory).save_pretrained(directory)
        return directory

    return build_classifier


@pytest.fixture(scope="session")
def keyword_classifier_directory(bert_directory, tmp_path_factory):
    """An NLI classifier checkpoint that predicts contradiction if and only if the reply contains `cats`."""
    directory = tmp_path_factory.mktemp("word-judge")
    torch.manual_seed(0)
    labels = dict(enumerate(["neutral", "contradiction", "entailment"]))
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(bert_directory, id2label=labels)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_directory)
    rng = random.Random(0)
    sentences = [text for text in read_sample_sentences() if "cat" not in text]
    optimizer = torch.optim.Adam(classifier.parameters(), 3e-3)
    for _ in range(120):
        replies = [rng.choice(sentences).split()[: rng.randint(1, 8)] for _ in range(16)]
        for words in replies[8:]:
            words.insert(rng.randint(0, len(words)), "cats")
        inputs = tokenizer(list(map(" ".join, replies)), rng.sample(sentences, 16), padding=True, return_tensors="pt")
        classifier(**inputs, labels=torch.arange(16) // 8).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    classifier.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture
def run_cli(capsys):
    """A function that runs `lmedr` in this process and returns its stdout and stderr."""

    def run_command(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return run_command


@pytest.fixture
def run_failing_cli(run_cli, capsys):
    """A function that runs `lmedr`, asserts exit status 1 with one line on stderr, and returns that line."""

    def run_failing_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_cli(*arguments)
        out, err = capsys.readouterr()
        assert exit_info.value.code == 1 and not out
        assert len(err.splitlines()) == 1, err
        return err

    return run_failing_command


@pytest.fixture
def start_http_server():
    """A function that serves a request handler class on the loopback address and returns its URL."""
    servers = []

    def start_server(handler):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def ranking_file(tmp_path_factory):
    """Five turns in the format of Dialogue NLI's ranking sets."""
    texts = ["I keep goats.", "I have two cats.", "No.", "I love tacos.", "Home is Oslo."]
    rows = []
    for shift in range(5):
        label, neg, similar, *rand = texts[shift:] + texts[:shift]
        candidates = {"label": [label], "neg": [neg], "similar": [similar], "rand": rand}
        rows.append({"persona": ["I row."], "prefix": ["Hello.", "Any pets?" * (shift + 1)], "candidates": candidates})
    return write_jsonl(tmp_path_factory.mktemp("ranking") / "ranking.jsonl", rows)
