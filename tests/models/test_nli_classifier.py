import pytest

from lmedr.models.nli_classifier import NliClassifier


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("ENTAILMENT", "NEUTRAL", "CONTRADICTION"), 1),
        (("contradiction", "neutral", "entailment"), -1),
        (("neutral", "negative", "positive"), 0),
    ],
)
def test_label_order_follows_id2label(build_constant_classifier, labels, expected):
    classifier = NliClassifier(str(build_constant_classifier(*labels)))
    assert classifier.predict_nli_labels(["Hi", "", "Yes"], [["A", "B"], ["A"], []], batch_size=2) == [
        [expected] * 2,
        [expected],
        [],
    ]


@pytest.mark.parametrize("labels", [("LABEL_0", "LABEL_1", "LABEL_2"), ("entailment", "not_entailment")])
def test_unknown_id2label_is_rejected(build_constant_classifier, labels):
    with pytest.raises(ValueError, match="id2label"):
        NliClassifier(str(build_constant_classifier(*labels)))
