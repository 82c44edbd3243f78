import json

import pytest
import torch
from tiny import SENTENCES, assert_same_weights
from transformers import AutoConfig, AutoModel, AutoTokenizer

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor

TEXTS = SENTENCES[:6]


def test_the_code_comes_from_the_stock_models_last_token(build, backbone):
    model, processor = build("xlnet")
    batch = processor(TEXTS, return_tensors="pt")
    stock = AutoTokenizer.from_pretrained(backbone("xlnet"))(TEXTS, padding=True, return_tensors="pt")
    assert torch.equal(batch.encoder_input_ids, stock.input_ids)
    assert torch.equal(batch.encoder_attention_mask, stock.attention_mask)
    assert (batch.encoder_input_ids[:, -1] == processor.encoder_tokenizer.cls_token_id).all()
    assert not batch.encoder_attention_mask[:, 0].all() and batch.attention_mask[:, 0].all()
    summary = AutoModel.from_pretrained(backbone("xlnet"))(**stock).last_hidden_state[:, -1]
    torch.testing.assert_close(model.encode(**batch).mean, model.posterior_head(summary).mean)


@pytest.mark.parametrize("pooling", ["summary", "mean"])
def test_either_side_may_be_padded(build, pooling):
    model, left = build("xlnet", pooling=pooling)
    right = OptimusProcessor(left.tokenizer, left.encoder_tokenizer)
    batches = [processor(TEXTS, return_tensors="pt") for processor in (left, right)]
    assert not batches[1].encoder_attention_mask[:, -1].all()
    batches[1]["encoder_attention_mask"] = batches[1].encoder_attention_mask.bool()
    torch.testing.assert_close(*(model.encode(**batch).mean for batch in batches))


def test_bfloat16_weights(build, tmp_path):
    model, processor = build("xlnet")
    model.save_pretrained(tmp_path)
    batch = processor(TEXTS, return_tensors="pt")
    for half in (build("xlnet", dtype=torch.bfloat16)[0], OptimusForVAE.from_pretrained(tmp_path, dtype="bfloat16")):
        assert {weights.dtype for weights in half.encoder.state_dict().values()} == {torch.bfloat16}
        torch.testing.assert_close(half.encode(**batch).mean.float(), model.encode(**batch).mean, atol=0.1, rtol=0)


def test_pretraining_settings_do_not_reach_the_codes(build, backbone, tmp_path):
    AutoModel.from_pretrained(backbone("xlnet"), bi_data=True).save_pretrained(tmp_path)
    model = OptimusForVAE.from_encoder_decoder_pretrained(tmp_path, backbone("gpt2"))
    batch = build("xlnet")[1]([TEXTS[5]] * 2, return_tensors="pt")
    torch.testing.assert_close(*model.encode(**batch).mean)
    assert model.encoder(batch.encoder_input_ids).mems is None


def test_the_encoder_and_not_its_tokenizer_chooses_the_side(backbone, tmp_path):
    AutoConfig.from_pretrained(backbone("bert")).save_pretrained(tmp_path / "bert")
    AutoTokenizer.from_pretrained(backbone("xlnet")).save_pretrained(tmp_path / "bert")
    for encoder, left in ((tmp_path / "bert", False), (backbone("xlnet"), True)):
        OptimusProcessor.from_encoder_decoder_pretrained(encoder, backbone("gpt2")).save_pretrained(tmp_path / "saved")
        assert ("encoder_padding_side" in json.loads((tmp_path / "saved/processor_config.json").read_text())) == left
        processor = OptimusProcessor.from_pretrained(tmp_path / "saved")
        assert processor.encoder_tokenizer.padding_side == "left"
        assert processor(TEXTS, return_tensors="pt").encoder_attention_mask[:, -1 if left else 0].all()


def test_every_parameter_gets_a_gradient_which_checkpointing_leaves_the_same(build, tmp_path):
    built, processor = build("xlnet", dropout=0.3)
    built.save_pretrained(tmp_path)
    results = []
    for checkpointed, model in enumerate((built, OptimusForVAE.from_pretrained(tmp_path))):
        if checkpointed:
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        calls = []
        model.encoder.layer[0].rel_attn.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        torch.manual_seed(0)
        model.train()(**processor(TEXTS, return_tensors="pt")).loss.backward()
        assert len(calls) == 1 + checkpointed and model.encoder.dropout.p == 0.3
        assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
        results.append({name: parameter.grad for name, parameter in model.named_parameters()})
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"encoder_tuning": "lora", "bf16": True, "gradient_checkpointing": True}, {"ff"}),
        ({"freeze_embeddings": True}, {"ff", "rel_attn"}),
    ],
)
def test_what_trains_survives_a_delta(build, make_trainer, tmp_path, settings, changed):
    model, processor = build("xlnet")
    make_trainer(model, processor, **settings).train()
    before = build("xlnet")[0].encoder.state_dict()
    moved = [name for name, weights in model.encoder.state_dict().items() if not torch.equal(weights, before[name])]
    assert {name.split(".")[2] for name in moved} == changed
    model.save_pretrained(tmp_path / "delta", delta=True)
    assert_same_weights(OptimusForVAE.from_pretrained(tmp_path / "delta"), model, atol=1e-6)


@pytest.mark.parametrize(("recipe", "pooling"), [("fast", "mean"), ("paper", "summary")])
def test_the_train_command(cli, backbone, tmp_path, recipe, pooling):
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))
    flags = "--encoder", backbone("xlnet"), "--decoder", backbone("gpt2"), "--recipe", recipe, "--max-steps", 2
    assert cli("train", tmp_path / "in.txt", "--output-dir", tmp_path / "out", *flags)[0] == 0
    assert LatentSpace.from_pretrained(tmp_path / "out").model.config.pooling == pooling
    assert f"| pooling | {pooling} |" in (tmp_path / "out/README.md").read_text()


def test_another_familys_pooling_is_refused(build):
    with pytest.raises(ValueError, match=r"no pooler\. Set pooling to 'summary' or 'mean'"):
        build("xlnet", pooling="pooler")
    with pytest.raises(ValueError, match=r"no summary token at the end\. Set pooling to 'pooler' or 'mean'"):
        build("bert", pooling="summary")
