import pytest

from lmedr.train.parsing import list_recipes, parse_train_arguments, read_recipe


def test_flags_override_recipe(tmp_path):
    (recipe := tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbftrain_file: a b\r\nlearning_rate: 8e-6\r\nuse_choice_head: no\r\nseed: 1"
    )
    settings = parse_train_arguments([str(recipe), "--seed", "2", "--output_dir", "out"])
    assert (settings.data.train_file, settings.model.flag_values["use_choice_head"]) == ("a b", False)
    assert (settings.training.learning_rate, settings.training.seed) == (8e-6, 2)


@pytest.mark.parametrize("name", list_recipes())
def test_bundled_recipe_parses(name):
    has_stage_1 = "rorepo" not in name and "dailydialog" not in name and name != "character"
    assert (
        bool(parse_train_arguments([name, "--train_file", "sample:train", "--output_dir", "out"]).data.nli_file)
        == has_stage_1
    )


@pytest.mark.parametrize(
    ("name", "slots", "num_beams", "nli_file"),
    [
        ("personachat", (10, 10), 2, "dnli:train"),
        ("personachat-revised", (10, 10), 2, "dnli:train"),
        ("avsd", (20, 5), 5, "mnli:train"),
    ],
)
def test_paper_recipe_hyperparameters(name, slots, num_beams, nli_file):
    settings = parse_train_arguments([name, "--output_dir", "out"])
    args = settings.training
    flag_values = settings.model.flag_values
    assert (flag_values["entailment_slots"], flag_values["discourse_slots"], settings.data.nli_file) == (
        *slots,
        nli_file,
    )
    assert (args.learning_rate, args.nli_batch_size, args.per_device_train_batch_size) == (8e-6, 64, 16)
    assert args.generation_num_beams == num_beams


@pytest.mark.parametrize("supports_bf16", [False, True])
def test_bf16_default_follows_hardware(monkeypatch, supports_bf16):
    monkeypatch.setattr("lmedr.train.arguments.has_bf16", lambda device: supports_bf16)
    assert parse_train_arguments(["demo", "--output_dir", "out"]).training.bf16 is supports_bf16
    assert parse_train_arguments(["demo", "--output_dir", "out", "--bf16", "false"]).training.bf16 is False


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["dmeo"], "no such recipe"),
        (["demo", "--learning_rat", "1"], "unknown flag --learning_rat"),
        (["demo", "--context_dropout", "1"], "--context_dropout must be below 1"),
        (["demo", "--nli_batch_size", "0"], "--nli_batch_size must be at least 1"),
        (["demo", "--context_dropout", "-0.1"], "--context_dropout must be at least 0"),
        (["demo", "--gradient_accumulation_steps", "0"], "--gradient_accumulation_steps must be at least 1"),
        (["demo", "--max_history", "0"], "--max_history must be at least 1"),
        (["demo", "--data_seed", str(2**31)], "--data_seed must be below 2147483648"),
        (["demo", "--metric_for_best_model", "bleu"], "invalid choice"),
        (["demo", "--dropout", "1"], "--dropout must be"),
        (["demo", "--label_smoothing_factor", "0.1"], "not supported"),
        (["demo", "--save_strategy", "no"], "not supported"),
        ([], "pass --train_file"),
        (["--train_file", "absent.jsonl"], "absent.jsonl: no such file"),
        (["demo", "--model_name_or_path", "./absent"], "./absent: cannot load a model"),
    ],
)
def test_invalid_flag_writes_nothing(run_failing_cli, tmp_path, flags, message):
    assert message in run_failing_cli("train", *flags, "--output_dir", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_unknown_recipe_key_reported(run_failing_cli, tmp_path):
    (recipe := tmp_path / "mine.yaml").write_text("learning_rat: 1")
    assert "mine.yaml: unknown setting 'learning_rat'" in run_failing_cli("train", recipe)


def test_help_shows_declared_defaults(capsys):
    with pytest.raises(SystemExit):
        parse_train_arguments(["--help"])
    help_text = " ".join(capsys.readouterr().out.split())
    assert "Distractors per turn, resampled every epoch. Defaults to 4." in help_text
    assert "Defaults to 10%, and at most 100." in help_text
    assert "Defaults to sentence-transformers/all-MiniLM-L6-v2." in help_text


def test_ablation_recipe_is_fast_subset():
    assert read_recipe("personachat-ablation").items() < read_recipe("personachat-fast").items()
