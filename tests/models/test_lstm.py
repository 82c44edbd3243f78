from itertools import product

import pytest
import torch
from tiny import SENTENCES
from transformers import AutoTokenizer

from optimus_hf import LatentSpace, LstmProcessor, LstmVAE, evaluate_vae
from optimus_hf.models.recurrent.imputation import _template, guessable_words

WRITTEN = ['She said, "It\'s 3.5% (or so)."', "mr. <unk> 's N u.s. unit .", "[EOS] Café… ok?!", "wait ..."]


def test_known_text_decodes_as_written_after_saving(tmp_path):
    LstmProcessor.from_corpus(WRITTEN).save_pretrained(tmp_path)
    processor = LstmProcessor.from_pretrained(tmp_path)
    ids = processor([*WRITTEN, "wait  for\tCafe\u0301"], padding=False)["input_ids"]
    assert processor.batch_decode(ids, skip_special_tokens=True) == [*WRITTEN, "wait <unk> Café"]
    assert len(ids[1]) - 2 == len(WRITTEN[1].split())  # text that is already tokenized keeps its tokens
    assert all(row.count(processor.tokenizer.eos_token_id) == 1 for row in ids)


def test_the_vocabulary_keeps_the_commonest_words_and_the_report_says_so(caplog):
    processor = LstmProcessor.from_corpus(["b a b", "c b a"], vocab_size=6)
    assert processor.decode(processor("a b c")["input_ids"][0], skip_special_tokens=True) == "a b <unk>"
    evaluate_vae(LstmVAE.from_processor(processor, hidden_size=4, decode_length=2), processor, ["a b c <unk>"])
    assert "25.00% of the tokens of these sentences (1)" in caplog.text


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_any_tokenizer_will_do(backbone, make_trainer, family, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(backbone(family))
    before, processor = dict(tokenizer.special_tokens_map), LstmProcessor(tokenizer)
    assert tokenizer.special_tokens_map == before
    model = LstmVAE.from_processor(processor, hidden_size=8, embedding_size=8, word_dropout=0.3)
    trainer = make_trainer(model, processor)
    trainer.train()
    trainer.save_model(tmp_path / "saved")
    spaces = LatentSpace(model, processor), LatentSpace.from_pretrained(tmp_path / "saved", device="cpu")
    torch.testing.assert_close(*(space.score(SENTENCES, torch.ones(32)) for space in spaces))


def decoder_inputs(model, call):
    seen = []
    with model.decoder.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        call()
    return seen


def test_word_dropout_spares_the_start_and_stops_outside_training(build_any):
    model, processor, _ = build_any("lstm", word_dropout=0.3)
    batch = processor(SENTENCES * 10, return_tensors="pt")
    assert decoder_inputs(model, lambda: model(**batch))[0].equal(batch["input_ids"][:, :-1])
    (read,) = decoder_inputs(model.train(), lambda: model(**batch))
    dropped = read == model.config.unk_token_id
    assert not dropped[:, 0].any() and dropped[:, 1:].float().mean().item() == pytest.approx(0.3, abs=0.03)


def test_the_inputless_decoder_reads_no_word_when_it_writes_either(build_any):
    model, _, _ = build_any("lstm", word_dropout=1.0)
    read = decoder_inputs(model, lambda: model.generate(latents=torch.ones(8), min_new_tokens=5, max_new_tokens=5))
    assert torch.cat(read, 1).tolist() == [[model.config.bos_token_id] + [model.config.unk_token_id] * 4]


@pytest.mark.parametrize("beams", [1, 3])
def test_generation_reads_each_token_once(build_any, beams):
    model, _, _ = build_any("lstm")
    options = {"input_ids": torch.tensor([[1, 5, 6]]), "min_new_tokens": 20, "max_new_tokens": 20, "num_beams": beams}
    read = decoder_inputs(model, lambda: model.generate(latents=torch.ones(8), **options))
    assert [ids.shape[1] for ids in read] == [3] + [1] * 19


def test_padding_on_the_left_is_refused(build_any):
    with pytest.raises(ValueError, match="padding on the left"):
        build_any("lstm")[0].encode(torch.tensor([[0, 5, 2]]), torch.tensor([[0, 1, 1]]))


def test_tied_embeddings_stay_tied(build_any, tmp_path):
    for tied in (True, False):
        model, _, _ = build_any("lstm", tie_word_embeddings=tied)
        model.save_pretrained(tmp_path)
        for decoder in (model.decoder, LstmVAE.from_pretrained(tmp_path).decoder):
            assert (decoder.head.weight is decoder.embedding.weight) == tied
            assert decoder.head.weight.equal(model.decoder.head.weight)


def test_the_language_model_has_an_exact_likelihood_and_no_collapse(build_any, make_trainer, caplog):
    model, processor, data = build_any("lstm", use_latent=False)
    make_trainer(model, processor, data, prior_components=2).train()
    report = evaluate_vae(model, processor, data)
    exact = -LatentSpace(model, processor).score(data, torch.ones(8)).mean().item()
    assert (report["nll"], report["negative_elbo"], report["kl"]) == pytest.approx((exact, exact, 0))
    assert not report["collapsed"] and "collapse" not in caplog.text
    assert len(set(LatentSpace(model, processor).sample(3, seed=0))) == 3
    assert all(name.startswith("decoder.") for name in model.state_dict())


def test_imputation_finds_the_best_words_and_keeps_the_rest():
    words = ["a", "b", "c"]
    processor = LstmProcessor.from_corpus(["a b c c."], vocab_size=8)
    torch.manual_seed(0)
    model = LstmVAE.from_processor(processor, hidden_size=16, embedding_size=16)
    model.decoder.head.bias.data[processor.tokenizer.get_vocab()["."]] = 20  # the likeliest token, but no word
    for weights in model.decoder.lstm.parameters():
        weights.data *= 10
    space = LatentSpace(model, processor)
    blanks = ["_ a __ Zed", "c b _ b a _."]
    for blank, found in zip(blanks, space.impute(blanks, rounds=1, num_beams=16), strict=True):
        form = blank.replace("__", "_").replace("_", "{}")
        candidates = [form.format(*pair) for pair in product(words, words)]
        assert found == candidates[space.score(candidates, space.encode(form.format("<unk>", "<unk>"))).argmax()]
    with pytest.raises(ValueError, match="no blank"):
        space.impute(["a snake_case b"])


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_only_a_whole_word_fills_a_blank(backbone, family):
    tokenizer = AutoTokenizer.from_pretrained(backbone(family))
    words = tokenizer.convert_ids_to_tokens(guessable_words(tokenizer, tokenizer.unk_token_id).nonzero()[:, 0].tolist())
    assert words and not any(word.startswith(("##", "[", ".")) for word in words)
    assert all(word.startswith("Ġ") == (family == "gpt2") for word in words)


def test_an_abbreviation_before_a_blank_stays_one_word():
    processor = LstmProcessor.from_corpus(["Mr. Li came, I think."])
    ids = processor("Mr. Li came, I think.")["input_ids"][0][1:-1]
    assert _template(processor.tokenizer, "Mr. _ came, I __.") == [ids[0], -1, *ids[2:5], -1, ids[6]]


def test_another_vocabulary_of_the_same_size_is_refused(make_trainer, tmp_path):
    corpora = ["a a a b", "b a c d"], ["d d d c", "c d b a"]
    first, second = map(LstmProcessor.from_corpus, corpora)
    model = LstmVAE.from_processor(first, hidden_size=4)
    with pytest.raises(ValueError, match="not the one that this model was built with"):
        LatentSpace(model, second)
    make_trainer(model, first, corpora[0], save_strategy="steps", save_steps=2).train()
    with pytest.raises(ValueError, match="vocabulary_hash"):
        make_trainer(LstmVAE.from_processor(second, hidden_size=4), second, corpora[0]).train(
            resume_from_checkpoint=str(tmp_path / "run/checkpoint-2")
        )


def test_training_and_encoding_tell_of_unknown_words(build_any, make_trainer, caplog):
    model, processor, _ = build_any("lstm")
    make_trainer(model, processor, ["Ein Hund", "A dog"]).train()
    LatentSpace(model, processor).encode("Ein dog dog dog")
    assert "50.00% of the tokens of train_dataset" in caplog.text and "25.00% of the tokens of the input" in caplog.text
