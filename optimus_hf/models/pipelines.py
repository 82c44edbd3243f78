"""`pipeline` for this package's models. The stock classes know one tokenizer, and a VAE's is its decoder's."""

from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.feature_extraction import FeatureExtractionPipeline
from transformers.pipelines.text_classification import TextClassificationPipeline

from ..checks import NotFiniteError
from ..saving.folders import save_model
from ..saving.hub import push_model
from ..saving.sources import ORIGINS
from .base import TextVAE
from .lora import is_peft_wrapper, without_peft_wrapper
from .modes import inference
from .optimus.backbones import max_positions
from .optimus.modeling_classifier import OptimusForSequenceClassification, load_encoder_tokenizer
from .processing import TextVAEProcessor, load_processor
from .sentences import tidy
from .vocabularies import check_processor_matches, check_tokenizers


class LatentPipeline(FeatureExtractionPipeline):
    """Gives each text the vector of `LatentSpace.encode`. `tokenize_kwargs` go to the processor."""

    def __init__(self, model: Any, tokenizer: Any = None, processor: Any = None, **options: Any) -> None:
        if not isinstance(model, TextVAE):
            raise ValueError("A classifier's output is no vector. Use its VAE, or SentenceClassifier.features.")
        processor = next((each for each in (processor, tokenizer) if isinstance(each, TextVAEProcessor)), None)
        if processor is None and model not in ORIGINS:
            raise ValueError("A text VAE needs its whole processor. Pass tokenizer=processor, or the model's folder.")
        processor = processor or load_processor(*ORIGINS[model])
        check_processor_matches(model, processor)
        super().__init__(model=model, tokenizer=processor.tokenizer, processor=processor, **options)

    def save_pretrained(self, save_directory: Any, **options: Any) -> None:
        """As `LatentSpace.save_pretrained`. The stock method would leave out the encoder's tokenizer."""
        save_model(save_directory, self.model, self.processor, **options)

    def push_to_hub(self, repo_id: str, *, delta: bool = False, quantize: bool = False, **options: Any) -> Any:
        """As `LatentSpace.push_to_hub`."""
        return push_model(repo_id, self.model, self.processor, delta=delta, quantize=quantize, **options)

    def _sanitize_parameters(self, tokenize_kwargs: Any = None, max_length: Any = None, **options: Any) -> Any:
        limit = {} if max_length is None else {"max_length": max_length}  # the stock class would ignore it
        return super()._sanitize_parameters(tokenize_kwargs={**(tokenize_kwargs or {}), **limit}, **options)

    def preprocess(self, inputs: Any, **options: Any) -> dict[str, Any]:
        batch = self.processor([inputs], return_tensors="pt", **options)
        self.processor._warn_of_unknown_words([inputs], "the input")
        return dict(batch)

    def _forward(self, model_inputs: Any) -> dict[str, Any]:
        batch = self.processor.pad(model_inputs, return_tensors="pt")  # the pipeline has padded both halves alike
        with inference(self.model):
            latents = self.model.encode(**batch.to(self.device)).mean.float()
        if not latents.isfinite().all():
            raise NotFiniteError("latents")
        return {"latents": latents}

    def postprocess(self, model_outputs: Any, return_tensors: bool = False) -> Any:
        return model_outputs["latents"][0] if return_tensors else model_outputs["latents"][0].tolist()


class ClassifierPipeline(TextClassificationPipeline):
    """Reads text as `SentenceClassifier` does, also where the classifier was saved with a VAE's whole processor."""

    def __init__(self, model: Any, tokenizer: Any, **options: Any) -> None:
        is_new = not model.config.architectures and not model.classifier.bias.any()  # a layer just put on a VAE
        if is_new and model.config.problem_type is None:
            raise ValueError("This model has learned no labels. Fit a SentenceClassifier, and pass its saved folder.")
        tokenizer = getattr(tokenizer, "encoder_tokenizer", tokenizer)
        if model in ORIGINS and getattr(tokenizer, "name_or_path", None) == ORIGINS[model][0]:
            tokenizer = load_encoder_tokenizer(*ORIGINS[model])  # the one at the top may be the decoder's
        check_tokenizers(model.config, {"encoder": tokenizer})
        tokenizer = deepcopy(tokenizer)
        tokenizer.padding_side = "right"  # as SentenceClassifier pads
        tokenizer.model_max_length = min(tokenizer.model_max_length, max_positions(model.config.encoder))
        super().__init__(model=model, tokenizer=tokenizer, **options)

    def preprocess(self, inputs: Any, **options: Any) -> Any:
        if isinstance(inputs, dict):
            inputs = {name: tidy(text) if isinstance(text, str) else text for name, text in inputs.items()}
        return super().preprocess(
            tidy(inputs) if isinstance(inputs, str) else inputs, **{"split_special_tokens": True, **options}
        )


def serve(task: str, model_class: Any, ours: type) -> None:
    """Other models keep the class that they had. The registry holds one for each task, so it gets one that chooses."""
    entry = PIPELINE_REGISTRY.supported_tasks[task]
    stock = resolve_name(entry["impl"]) if isinstance(entry["impl"], str) else entry["impl"]

    def choose(_: type, model: Any, **options: Any) -> Any:
        inner = model.get_base_model() if is_peft_wrapper(model) else model
        if isinstance(inner, model_class):
            return ours(model=without_peft_wrapper(model), **options)
        return stock(model=model, **options)

    entry["impl"] = type(stock.__name__, (stock,), {"__new__": choose})


serve("feature-extraction", (TextVAE, OptimusForSequenceClassification), LatentPipeline)
serve("text-classification", OptimusForSequenceClassification, ClassifierPipeline)
