"""The original Optimus algorithm on stock transformers, in float32. `tests/benchmarks` holds it to our results."""

import copy
import inspect
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertModel, DynamicCache, GPT2LMHeadModel

from optimus_hf import OptimusForVAE, OptimusProcessor

IMPORTANCE_CHUNK = 5
_CACHE = "cache" if "cache" in inspect.signature(GPT2LMHeadModel.forward).parameters else "past_key_values"


class Baseline(nn.Module):
    """Takes its weights from a model of the paper's design. It keeps today's fused attention and fast tokenizers."""

    def __init__(self, model: OptimusForVAE, processor: OptimusProcessor) -> None:
        super().__init__()
        self.processor = processor
        decoder = copy.deepcopy(model.config.decoder)
        decoder.activation_function, decoder._attn_implementation = "gelu_new", "sdpa"  # GPT-2 as it is published
        self.encoder, self.decoder = BertModel(copy.deepcopy(model.config.encoder)), GPT2LMHeadModel(decoder)
        self.encoder.load_state_dict(model.encoder.state_dict())
        self.decoder.load_state_dict(model.decoder.state_dict())
        self.head = copy.deepcopy(model.posterior_head.linear)
        self.to_memory = copy.deepcopy(model.to_memory.linear)
        self.to_embedding = copy.deepcopy(model.to_embedding)
        self.to(model.device).eval()

    def batch(self, sentences: list[str]) -> Any:
        return self.processor(sentences, return_tensors="pt").to(self.decoder.device)

    def posterior(self, batch: Any) -> tuple[Tensor, ...]:
        pooled = self.encoder(batch["encoder_input_ids"], batch["encoder_attention_mask"]).pooler_output
        return self.head(pooled).chunk(2, -1)

    def logits(self, ids: Tensor, z: Tensor) -> Tensor:
        """For every position. As in the original, the memory enters as a past of length one."""
        config, past = self.decoder.config, DynamicCache()
        for layer, slot in enumerate(self.to_memory(z).view(len(z), config.n_layer, config.n_head, 1, -1).unbind(1)):
            past.update(slot, slot, layer)
        embeds = self.decoder.transformer.wte(ids) + self.to_embedding(z)[:, None]
        return self.decoder(inputs_embeds=embeds, **{_CACHE: past}).logits

    def nll(self, ids: Tensor, labels: Tensor, z: Tensor) -> Tensor:
        logits = self.logits(ids, z)[:, :-1]
        return F.cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten(), reduction="none").view(len(z), -1).sum(1)

    def train_step(self, sentences: list[str], optimizer: torch.optim.Optimizer) -> float:
        batch = self.batch(sentences)
        mean, logvar = self.posterior(batch)
        z = mean + (0.5 * logvar).exp() * torch.randn_like(mean)
        kl = 0.5 * (mean.square() + logvar.exp() - logvar - 1).sum(1)
        loss = (self.nll(batch["input_ids"], batch["labels"], z) + kl).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    @torch.no_grad()
    def encode(self, sentences: list[str]) -> Tensor:
        return torch.cat([self.posterior(self.batch([sentence]))[0] for sentence in sentences])

    @torch.no_grad()
    def decode(self, latents: Tensor, tokens: int) -> list[str]:
        """Exactly `tokens` greedy tokens for each latent, reading the whole prefix again for each one."""
        tokenizer, sentences = self.processor.tokenizer, []
        for z in latents.to(self.decoder.device):
            ids = torch.tensor([[tokenizer.bos_token_id]], device=z.device)
            for _ in range(tokens):
                logits = self.logits(ids, z[None])[:, -1]
                logits[:, tokenizer.eos_token_id] = -math.inf
                ids = torch.cat([ids, logits.argmax(-1, keepdim=True)], 1)
            sentences.append(self.processor.decode(ids[0], skip_special_tokens=True))
        return sentences

    def interpolate(self, a: str, b: str, steps: int, tokens: int) -> list[str]:
        start, end = self.encode([a, b])
        return self.decode(start.lerp(end, torch.linspace(0, 1, steps, device=start.device)[:, None]), tokens)

    @torch.no_grad()
    def importance_weighted_nll(self, sentences: list[str], samples: int) -> float:
        total = 0.0
        for sentence in sentences:
            batch, weights = self.batch([sentence]), []
            ids = batch["input_ids"].expand(IMPORTANCE_CHUNK, -1)
            mean, logvar = self.posterior(batch)
            for _ in range(samples // IMPORTANCE_CHUNK):
                noise = torch.randn(IMPORTANCE_CHUNK, mean.shape[1], device=mean.device)
                z = mean + (0.5 * logvar).exp() * noise
                weights.append(0.5 * (noise.square() + logvar - z.square()).sum(1) - self.nll(ids, ids, z))
            total += math.log(samples) - torch.cat(weights).logsumexp(0).item()
        return total / len(sentences)
