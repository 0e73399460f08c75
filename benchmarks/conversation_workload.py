"""The conversations of the latency benchmarks, and their baseline: stock BART in CTranslate2, in int8."""

import tempfile
from collections.abc import Sequence

import ctranslate2
from transformers import AutoTokenizer

REPLY_TOKENS = 20
BASE_MODEL = "facebook/bart-base"
# About 200 tokens. The number in the first fact differs between variants, so that they share no encoder state.
PERSONA = """\
I am Odile Marsh, and I have kept the lighthouse on Gannet Rock for {years} years.
I live alone with a grey cat called Bosun, who sleeps beside the lamp.
The supply boat comes every second Thursday, unless there is a gale.
My brother Piers is the harbour master at Saltby, six miles to the east.
I wind the clockwork at dusk and again at two in the morning.
I once rowed out and saved three sailors from the wreck of the Heron.
I cannot swim, and I do not like to talk about it.
I sell smoked mackerel to visitors for four pence each.
I collect sea glass, and the rarest piece that I own is red.
I write the weather in a log four times a day.
There are one hundred and twelve steps from my door to the lamp.
I dislike gulls, because they steal from my smokehouse.
I am saving up to buy a telescope."""
EXCHANGES = [
    ("hi there, who are you?", "I am Odile Marsh, and I keep the lighthouse here on Gannet Rock. Mind the wet steps."),
    (
        "do you live here all by yourself",
        "Only me and Bosun, my grey cat. He sleeps beside the lamp for most of the day.",
    ),
    (
        "im Tam, i came over on the fishing boat",
        "Welcome, Tam. You picked a calm day for it, which is rare at this season.",
    ),
    (
        "how do u get food out here",
        "The supply boat comes every second Thursday, unless a gale keeps it in the harbour.",
    ),
    ("got any family nearby?", "My brother Piers is the harbour master at Saltby, about six miles east of this rock."),
    ("ever seen a shipwreck", "I have. I rowed out to the Heron and brought back three of her sailors alive."),
    ("wow. can i buy something to eat", "I have smoked mackerel at four pence each, if the gulls have left me any."),
    (
        "how far is it to the top",
        "One hundred and twelve steps from my door to the lamp, and I climb them twice a night.",
    ),
    ("what do you do for fun", "I collect sea glass along the shore. The rarest piece I have found is a red one."),
    ("what are you saving your money for?", "A telescope, so that I can read the names of the ships before they pass."),
]


def build_conversation(turn_count: int, variant: int = 0) -> list[dict[str, str]]:
    """Return the messages of a conversation that ends with its query number `turn_count`, from 1 to 10."""
    messages = [{"role": "system", "content": PERSONA.format(years=variant + 2)}]
    for query, reply in EXCHANGES[:turn_count]:
        messages += [{"role": "user", "content": query}, {"role": "assistant", "content": reply}]
    return messages[:-1]


class CTranslate2Baseline:
    """`BASE_MODEL` in int8, on `worker_count` workers of `thread_count` threads each."""

    def __init__(self, thread_count: int = 1, worker_count: int = 1) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
        with tempfile.TemporaryDirectory() as directory:
            converter = ctranslate2.converters.TransformersConverter(BASE_MODEL)
            converter.convert(directory, quantization="int8", force=True)
            self.translator = ctranslate2.Translator(
                directory, compute_type="int8", intra_threads=thread_count, inter_threads=worker_count
            )

    def generate_replies(self, input_ids: Sequence[Sequence[int]], max_batch_size: int = 0) -> None:
        """Generate `REPLY_TOKENS` tokens greedily for each row of `input_ids`. LMEDR's special tokens become EOS."""
        tokenizer = self.tokenizer
        rows = [[token if token < len(tokenizer) else tokenizer.eos_token_id for token in row] for row in input_ids]
        self.translator.translate_batch(
            list(map(tokenizer.convert_ids_to_tokens, rows)),
            max_batch_size=max_batch_size,
            beam_size=1,
            min_decoding_length=REPLY_TOKENS,
            max_decoding_length=REPLY_TOKENS,
        )
