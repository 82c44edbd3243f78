import pytest
from tiny import POSITIONS
from transformers import AutoConfig

from optimus_hf import OptimusProcessor


@pytest.fixture(scope="module")
def processor(build):
    return build()[1]


@pytest.mark.parametrize(("decoder", "added"), [("gpt2", False), ("gpt2", True), ("llama", False), ("llama", True)])
def test_text_survives_the_round_trip(build, decoder, added):
    _, processor = build(decoder=decoder, add_boundary_tokens=added)
    texts = ["A dog , he 's here .", "Zoë ☃", "a <|endoftext|> b", "<EOS> </s>"]
    ids = processor([f"  {text}\n" for text in texts], return_tensors="pt").input_ids
    assert processor.batch_decode(ids, skip_special_tokens=True) == texts


@pytest.mark.parametrize("encoder", ["bert", "roberta"])
def test_special_tokens_come_from_the_encoders_tokenizer(build, encoder):
    _, processor = build(encoder)
    tokenizer = processor.encoder_tokenizer
    [ids] = processor(f"a {tokenizer.sep_token} dog").encoder_input_ids
    assert ids[0] == tokenizer.cls_token_id
    assert ids.index(tokenizer.sep_token_id) == len(ids) - 1


@pytest.mark.parametrize("encoder", ["bert", "roberta", "xlm-roberta", "mpnet", "xlnet", "t5"])
def test_the_longest_sentence_fits_and_one_more_word_is_refused(build, encoder):
    model, processor = build(encoder)
    assert processor.max_length == POSITIONS - 2 * (encoder in ("roberta", "xlm-roberta", "mpnet"))
    longest = "A" + " dog" * (processor.max_length - 3)
    assert processor.count_tokens(longest) == [processor.max_length]
    assert model(**processor(longest, return_tensors="pt")).loss.isfinite()
    with pytest.raises(ValueError, match=r"Sentence 2 of 2 .* too long.*split it"):
        processor(["A dog", longest + " dog"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "The sentence is empty"),
        (["a", ""], "Sentence 2 of 2 is empty"),
        (["a", None], "NoneType, not a string"),
        ([], "list of sentences is empty"),
        (7, "Expected a sentence"),
        ({"text": "a"}, "Expected a sentence"),
        ("caf\udce9", "not valid Unicode"),
        pytest.param("dog " * 5_000_000, "too long", id="huge"),
    ],
)
def test_bad_text_is_refused(processor, text, message):
    with pytest.raises(ValueError, match=message):
        processor(text)


def test_a_backbone_without_a_tokenizer_is_refused(backbone, tmp_path):
    AutoConfig.from_pretrained(backbone("bert")).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="No tokenizer"):
        OptimusProcessor.from_encoder_decoder_pretrained(tmp_path, backbone("gpt2"))
