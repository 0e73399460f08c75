"""End-to-end tests of RoRePo, through the commands that it shares with LMEDR."""

import json
import re

import pytest
import torch
from helpers import assert_same_weights, build_user_message, load_saved_weights, run_python
from huggingface_hub import ModelCard

from lmedr import PersonaChatPipeline
from lmedr.app.chat import Character
from lmedr.runtime.loading import load_model
from lmedr.runtime.shared_base import load_pipelines
from lmedr.train.checkpoints.run_directory import RunDirectory


def test_rorepo_run_record_and_card(rorepo_directory):
    record = json.loads((rorepo_directory / "run.json").read_text())
    assert all(entry["kl_loss"] > 0 for entry in record["log"] if "loss" in entry)
    assert record["results"]["turns"] == 8 and record["steps"] == 6
    card = ModelCard.load(rorepo_directory / "README.md")
    assert all(pattern in card.text for pattern in ("RoRePo", "ELBO", "Training: 40 turns from a local file"))
    assert "LMEDR" not in card.text


def test_card_example_runs_without_lmedr(rorepo_directory):
    card = ModelCard.load(rorepo_directory / "README.md")
    example = re.search(r"(?s)```python\n(.*?)```", card.text)[1]
    code = f"""import sys\nsys.modules["lmedr"] = None\n{example}
from transformers import AutoModel, AutoTokenizer
model, tokenizer = (auto.from_pretrained(path, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer))
ids = model.generate(**tokenizer.apply_chat_template(messages, return_dict=True, return_tensors="pt"))
print(type(model).__name__, tokenizer.style.detokenize_text(tokenizer.decode_replies(ids)[0]))"""
    reply = card.data.widget[0]["output"]["text"]
    assert run_python(code, cwd=rorepo_directory.parent).splitlines() == [
        reply,
        f"RorepoForConditionalGeneration {reply}",
    ]


@pytest.mark.parametrize("extra_flags", [[], ["--soap"]])
def test_rorepo_run_resumes_exactly(run_cli, rorepo_flags, tmp_path, monkeypatch, extra_flags):
    flags = [*rorepo_flags, *extra_flags]
    run_cli(*flags, "--output_dir", tmp_path / "uninterrupted")
    original_prune = RunDirectory.prune_checkpoints

    def interrupt_after_step_2(self, keep_count, best_step=None):
        if self.get_checkpoint_path(2) in self.list_complete_checkpoints():
            raise KeyboardInterrupt
        original_prune(self, keep_count, best_step)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(RunDirectory, "prune_checkpoints", interrupt_after_step_2)
        run_cli(*flags, "--save_steps", 2, "--output_dir", tmp_path / "resumed")
    assert "resuming from" in run_cli(*flags, "--output_dir", tmp_path / "resumed").err
    assert_same_weights(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_cpu_recipe_soap_and_output_initialization(run_cli, rorepo_flags, tmp_path):
    flags = ["train", "rorepo-dailydialog-cpu", *rorepo_flags[2:], "--common_pieces", 20, "--hidden_size", 32]
    run_cli(*flags, "--learning_rate", 0, "--save_total_limit", 1, "--output_dir", tmp_path)
    optimizer = torch.load(next(tmp_path.glob("checkpoints/*/optimizer.pt")))
    assert any("basis" in state for state in optimizer["state"].values())
    # At hidden_size == embedding_size, the output rows are a similarity transform of the word embeddings.
    state_dict = load_saved_weights(tmp_path)
    rows = torch.cat([state_dict["vocabulary.common.weight"][:20], state_dict["vocabulary.rare.weight"]])
    ratios = torch.pdist(rows[state_dict["vocabulary.ranks"]]) / torch.pdist(state_dict["encoder.words.weight"])
    assert ratios.std() < 1e-3 * ratios.mean()


def test_evaluate_overrides_match_saved_config(run_cli, rorepo_directory, dailydialog_directory, tmp_path):
    def generate_replies(model, name, *flags):
        run_cli(
            "evaluate", model, dailydialog_directory / "dialogues_test.txt", *flags, "--output_dir", tmp_path / name
        )
        return [json.loads(line)["reply"] for line in (tmp_path / name / "predictions.jsonl").open()]

    model, tokenizer = load_model(str(rorepo_directory))
    torch.manual_seed(0)
    for weight in model.parameters():  # After six steps, every latent yields the most frequent token.
        torch.nn.init.normal_(weight)
    for name, temperature in (("noisy", 10.0), ("deterministic", 0.0)):
        model.config.latent_temperature = temperature
        model.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
    noisy_replies = generate_replies(tmp_path / "noisy", "saved")
    assert generate_replies(tmp_path / "deterministic", "overridden", "--latent_temperature", 10) == noisy_replies
    assert generate_replies(tmp_path / "noisy", "mean", "--latent_temperature", 0) != noisy_replies
    assert generate_replies(tmp_path / "noisy", "guided", "--guidance", 0.9) != noisy_replies
    assert json.loads((tmp_path / "guided" / "metrics.json").read_text())["guidance"] == 0.9


def test_evaluate_rejects_invalid_overrides(run_failing_cli, lmedr_directory, rorepo_directory, tmp_path):
    flags = ["sample:valid", "--output_dir", tmp_path / "out"]
    assert "has no latent temperature" in run_failing_cli(
        "evaluate", lmedr_directory, *flags, "--latent_temperature", 0
    )
    assert "has no guidance" in run_failing_cli("evaluate", lmedr_directory, *flags, "--guidance", 0)
    assert "--guidance must be below 1" in run_failing_cli("evaluate", rorepo_directory, *flags, "--guidance", 1)


def test_use_bert_embeddings_initialization(run_cli, rorepo_flags, tmp_path):
    stds = []
    for flag_value in ("true", "false"):
        run_cli(
            *rorepo_flags, "--max_steps", 1, "--use_bert_embeddings", flag_value, "--output_dir", tmp_path / flag_value
        )
        stds.append(load_saved_weights(tmp_path / flag_value)["encoder.words.weight"].std().item())
    assert stds == pytest.approx([1, (2 / (402 + 32)) ** 0.5], rel=0.2)  # LayerNorm output, Xavier init.


@pytest.mark.parametrize("family", ["rorepo", "lmedr"])
def test_evaluate_matches_score_on_dailydialog(run_cli, request, family, dailydialog_directory, tmp_path):
    model = request.getfixturevalue({"rorepo": "rorepo_directory", "lmedr": "lmedr_directory"}[family])
    test_file = dailydialog_directory / "dialogues_test.txt"
    table = run_cli("evaluate", model, test_file, "--output_dir", tmp_path).out
    report = json.loads((tmp_path / "metrics.json").read_text())
    assert (report["protocol"], report["turns"], report["unseen"]["turns"]) == ("dailydialog", 20, 12)
    assert "12 not in training" in table and "Role accuracy" in table
    assert ("PPL (ELBO)" in table) == (family == "rorepo")
    scored = json.loads(run_cli("score", tmp_path / "predictions.jsonl", test_file).out)
    assert scored.items() <= report.items() and {"ppl", "role_accuracy", "rouge_2"} <= scored["unseen"].keys()


def test_avsd_scored_against_first_reference(run_cli, rorepo_flags, data_directory, tmp_path):
    directory, flags = (
        data_directory / "avsd",
        [*rorepo_flags[2:], "--max_train_turns", 8, "--max_eval_turns", 2, "--max_steps", 1],
    )
    valid_file, test_file = (directory / f"{split}_set4DSTC7-AVSD.json.gz" for split in ("valid", "test"))
    run_cli("train", "rorepo-avsd", *flags, "--train_file", valid_file, "--output_dir", tmp_path / "model")
    scoring_flags = ["--protocol", "dailydialog", "--max_turns", 5]
    references = directory / "test_set4DSTC7-AVSD_multiref.json.gz"
    run_cli(
        *("evaluate", tmp_path / "model", test_file),
        *("--references", references, *scoring_flags, "--output_dir", tmp_path / "out"),
    )
    scored = json.loads(run_cli("score", tmp_path / "out/answers.json", references, *scoring_flags).out)
    assert scored.items() <= json.loads((tmp_path / "out/metrics.json").read_text()).items() and scored["turns"] == 5


@pytest.mark.parametrize("recipe", ["lmedr-dailydialog", "lmedr-dailydialog-cpu"])
def test_lmedr_trains_on_both_speakers(run_cli, bart_directory, dailydialog_directory, tmp_path, recipe):
    flags = [
        *("--model_name_or_path", bart_directory),
        *("--train_file", dailydialog_directory / "dialogues_train.txt", "--max_steps", 1),
    ]
    assert "training on 40 turns and 0 pairs" in run_cli("train", recipe, *flags, "--output_dir", tmp_path).err


def test_truncated_history_keeps_speaker_parity(rorepo_directory):
    character, speaker_ids = Character(load_pipelines([str(rorepo_directory)])[0]), []
    character.pipeline.tokenizer.max_history = 1
    character.pipeline.model.encoder.register_forward_hook(
        lambda _, __, output: speaker_ids.append(output.speaker_ids.item())
    )
    history = []
    for _ in range(3):
        history.append(build_user_message("Hello."))
        history.append(character.generate_reply(history)["generated_text"][-1])
    assert speaker_ids == [character.pipeline.tokenizer.speaker_ids[1]] * 3


def test_rorepo_lacks_ranking_and_memory(rorepo_directory):
    chat = PersonaChatPipeline(*load_model(str(rorepo_directory)))
    assert chat("Hello.", return_memory=True)[0]["memory"] == {}
    with pytest.raises(ValueError, match="no choice head"):
        chat("Hello.", candidates=["Hi."])


def test_inspect_plots_utterance_attention(run_cli, rorepo_directory, tmp_path):
    (dialogue_file := tmp_path / "talk.txt").write_text(
        "It is $ 5 _ ^ $ . __eou__ No . __eou__ Yes . __eou__ Fine . __eou__\n"
    )
    output_paths = run_cli("inspect", rorepo_directory, dialogue_file, "--output_dir", tmp_path).out.split()
    assert output_paths == [str(tmp_path / "attention-0.png"), str(tmp_path / "inspect.json")]
    (context,) = json.loads((tmp_path / "inspect.json").read_text())["contexts"]
    assert context["speakers"] == [0, 1, 0] and context["utterances"][1:] == ["no .", "yes ."]
    assert [sum(row) for layer in context["layers"] for row in layer] == pytest.approx([1] * 9, abs=1e-5)


def test_ablation_adds_each_component(run_cli, rorepo_flags, dailydialog_directory, tmp_path):
    flags = [
        *(*rorepo_flags[1:], "--max_steps", 1),
        *("--test_file", dailydialog_directory / "dialogues_test.txt", "--max_turns", 5),
    ]
    rows = run_cli("ablate", *flags, "--output_dir", tmp_path).out.splitlines()[2:]
    titles = ["base", "base + RE", "base + RSA", "base + LV", "base + BE", "RoRePo"]
    assert [row.split("|")[1].strip() for row in rows] == titles
    base = load_saved_weights(tmp_path / "base-seed42/model").keys()
    for variant, pattern in {"re": "role_grus", "rsa": "relative_", "lv": "posterior|prior"}.items():
        added = (
            load_saved_weights(tmp_path / f"with_{variant}-seed42/model").keys()
            - base
            - {"decoder.from_constants.weight"}
        )
        assert added and all(re.search(pattern, name) for name in added)


def test_inapplicable_flags_are_rejected(run_failing_cli, rorepo_flags, train_flags, rorepo_directory, tmp_path):
    for flags, message in [
        ([*rorepo_flags, "--discourse_slots", 3], "--discourse_slots does not apply to the rorepo model"),
        ([*rorepo_flags, "--variant", "bart"], "--variant bart does not apply"),
        ([*rorepo_flags, "--nli_file", "sample:pairs"], "remove --nli_file"),
        ([*rorepo_flags, "--gradient_checkpointing"], "_checkpointing does not apply to RoRePo"),
        ([*rorepo_flags, "--variant", "base", "--use_latent", "true"], "remove --use_latent"),
        ([*rorepo_flags, "--soap", "--optim", "sgd"], "--soap requires torch's AdamW"),
        ([*rorepo_flags, "--common_pieces", 9999], "common_pieces must be from 1"),
        ([*rorepo_flags, "--model_name_or_path", rorepo_directory, "--latent_size", 9], "continuing cannot change"),
        ([*train_flags, "--num_attention_heads", 2], "does not apply to the lmedr model"),
    ]:
        assert message in run_failing_cli(*flags, "--output_dir", tmp_path / "out")


def test_context_dropout_skips_utterance_gru(run_cli, rorepo_flags, tmp_path):
    run_cli(*rorepo_flags, "--learning_rate", 0, "--output_dir", tmp_path / "initial")
    run_cli(*rorepo_flags, "--context_dropout", 0.9999, "--output_dir", tmp_path / "dropped")
    initial, dropped = load_saved_weights(tmp_path / "initial"), load_saved_weights(tmp_path / "dropped")
    assert dropped["encoder.utterance_gru.weight_ih"].equal(initial["encoder.utterance_gru.weight_ih"])
    assert not dropped["decoder.gru.weight_ih"].equal(initial["decoder.gru.weight_ih"])
