"""The settings of the recurrent models."""

from typing import Any

from ...checks import check_flag, check_integer, check_number
from ..configuration import TextVAEConfig
from ..forms import TENSES, check_conditions


class RecurrentConfig(TextVAEConfig):
    vocab_size: int = 32
    vocabulary_hash: str | None = None
    pad_token_id: int = 0
    bos_token_id: int = 1
    eos_token_id: int = 2
    embedding_size: int = 256
    hidden_size: int = 256
    dropout: float = 0.0
    latent_every_step: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        for name in ("vocab_size", "embedding_size", "hidden_size"):
            check_integer(name, getattr(self, name))
        check_number("dropout", self.dropout, 0, 1)
        check_flag("latent_every_step", self.latent_every_step)
        super().__post_init__(**kwargs)


class LstmVAEConfig(RecurrentConfig):
    """The configuration of `LstmVAE`. `TextVAEConfig` describes the shared settings, such as `latent_size`.

    Args:
        vocab_size, pad_token_id, bos_token_id, eos_token_id, unk_token_id: those of the tokenizer.
        vocabulary_hash: lets the model refuse a processor that numbers its tokens differently.
        embedding_size, hidden_size: the widths of both LSTMs' inputs and states.
        dropout: on the decoder's inputs and outputs.
        word_dropout: the chance in training that a word the decoder reads becomes the unknown token. At 1 the decoder
            is inputless, outside training too.
        latent_every_step: whether z is joined to every word the decoder reads, beside setting its first state.
        tie_word_embeddings: whether the decoder's embeddings are also its output layer.
        use_latent: if false, the model is the decoder alone: a language model, as a baseline.
    """

    model_type = "lstm_vae"

    unk_token_id: int = 3
    dropout: float = 0.5
    word_dropout: float = 0.0
    tie_word_embeddings: bool = False
    use_latent: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        check_number("word_dropout", self.word_dropout, 0, 1)
        check_flag("tie_word_embeddings", self.tie_word_embeddings)
        check_flag("use_latent", self.use_latent)
        super().__post_init__(**kwargs)
        if self.tie_word_embeddings and self.embedding_size != self.hidden_size:
            raise ValueError(
                f"Tied embeddings need embedding_size ({self.embedding_size}) to equal hidden_size "
                f"({self.hidden_size}). Make them equal, or set tie_word_embeddings to false."
            )
        if not self.use_latent and (self._regularizers[1:] or self.posterior != "gaussian" or self.prior):
            raise ValueError("Without use_latent there is no latent to model, normalise or contrast. Leave those out.")

    @property
    def reads_latent(self) -> bool:
        """False for a plain language model."""
        return self.use_latent


class Seq2SeqCVAEConfig(RecurrentConfig):
    """The configuration of `Seq2SeqCVAE`. `TextVAEConfig` describes the shared settings.

    Args:
        vocab_size, pad_token_id, bos_token_id, eos_token_id: those of the alphabet.
        vocabulary_hash: lets the model refuse a processor that numbers its letters differently.
        conditions: the names of a word's forms. `condition_ids` count along them.
        latent_size: even. The first half of z belongs to the LSTMs' hidden state, and the second to their cell.
        embedding_size, hidden_size: the widths of both LSTMs' inputs and states.
        condition_size: the width of a condition's embedding, which fills the end of both LSTMs' first state.
        dropout: on the decoder's inputs and outputs.
        latent_every_step: whether z and the condition are also joined to every letter the decoder reads.
    """

    model_type = "seq2seq_cvae"

    conditions: Any = TENSES
    latent_size: int = 64
    condition_size: int = 8
    decode_length: int = 32

    def __post_init__(self, **kwargs: Any) -> None:
        self.conditions = check_conditions(self.conditions)
        super().__post_init__(**kwargs)
        check_integer("condition_size", self.condition_size, 1, self.hidden_size - 1)
        if self.latent_size % 2:
            raise ValueError(f"latent_size must be even, as z has two halves; got {self.latent_size}.")
