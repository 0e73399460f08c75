import pytest

from lmedr.models.spelling import restore_casing

COMMON_WORDS = {
    "old",
    "meg",
    "rat",
    "drowned",
    "pip",
    "will",
    "the",
    "my",
    "repairs",
    "cost",
    "inn",
    "rose",
    "son",
    "like",
}


@pytest.mark.parametrize(
    ("sources", "reply", "expected"),
    [
        (
            ["My name is Brunhild Oakhollow."],
            "I am brunhild oakhollow, or brunhild.",
            "I am Brunhild Oakhollow, or Brunhild.",
        ),
        (["Old Meg runs the Drowned Rat."], "Ask old meg. an old rat!", "Ask Old Meg. an old rat!"),
        (["My son is Pip.", "Eastmarch is far."], "It's pip's eastmarch.", "It's Pip's Eastmarch."),
        (["Repairs cost 7."], "My repairs cost 7.", "My repairs cost 7."),
        (["I like Will."], "I will.", "I will."),
        (["I like Rose.", "A rose."], "A rose.", "A rose."),
        (["I like McCoy, O'Brien and my iPhone."], "Mccoy, o'brien, iphone", "McCoy, O'Brien, iPhone"),
        (["My son is Ysolde."], "It is ysolda.", "It is Ysolde."),
        (["My son is Bobby."], "Mail bobby@example.com", "Mail bobby@example.com"),
        (["My son is Ysolde."], "Open ysolda.txt", "Open ysolda.txt"),
        (["I like the BBC, at bbc.co.uk."], "The bbc is at bbc.co.uk.", "The BBC is at bbc.co.uk."),
        (["I like README.md."], "A readme, or readme.md.", "A readme, or README.md."),
        (["I LIKE MY INN"], "I like my inn", "I like my inn"),
    ],
)
def test_restore_casing_of_names(sources, reply, expected):
    assert restore_casing(reply, sources, COMMON_WORDS.__contains__) == expected
