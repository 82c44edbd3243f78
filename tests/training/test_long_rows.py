"""A stream's filter reads every row again when a run is resumed."""

from optimus_hf import OptimusProcessor
from optimus_hf.data.loading import Row
from optimus_hf.training.corpus import _short_enough

SHORT = ["A dog runs.", "Un café – très bon.", "犬が走る。", "개가 달린다", "😀" * 5]
DOUBTFUL = ["A girl sang in the garden.", "😀" * 12, "\ufdfa" * 3, "dog " * 30 + "runs."]


def test_only_rows_that_may_be_too_long_are_tokenized(build, monkeypatch):
    processor, counted, count = build()[1], [], OptimusProcessor.count_tokens
    texts = SHORT + DOUBTFUL
    fitting = [text for text, length in zip(texts, processor.count_tokens(texts), strict=True) if length <= 28]
    monkeypatch.setattr(OptimusProcessor, "count_tokens", lambda self, text: counted.append(text) or count(self, text))
    kept = _short_enough(processor, 28, (Row(line, text) for line, text in enumerate(texts, 1)))
    assert [row.text for row in kept] == fitting != texts and counted == DOUBTFUL
