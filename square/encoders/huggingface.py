"""SigLIP, SigLIP 2, CLIP and BLIP retrieval models, through transformers."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL.Image import Image

from square.encoders.base import EncoderInfo
from square.encoders.torch_base import TorchEncoder
from square.errors import SquareError
from square.system.devices import best_device, within_memory
from square.system.hub import Checkpoint, locate

MODEL_CLASSES = {"siglip": "SiglipModel", "clip": "CLIPModel", "blip": "BlipForImageTextRetrieval"}
# BLIP's retrieval was trained on this many tokens, though its tokenizer takes 512.
BLIP_TOKENS = 35


def load(name: str, precision: str, cache: Path) -> "TransformersEncoder":
    return TransformersEncoder(locate(name, cache), precision)


class TransformersEncoder(TorchEncoder):
    def __init__(self, checkpoint: Checkpoint, precision: str) -> None:
        super().__init__(EncoderInfo(checkpoint.name, checkpoint.revision, precision))
        self.checkpoint = checkpoint
        self.kind = checkpoint.config.get("model_type")
        if self.kind not in MODEL_CLASSES:
            raise SquareError(
                f"{checkpoint.name} is a {self.kind} model; an encoder must be SigLIP, "
                "fixed-resolution SigLIP 2, CLIP or BLIP retrieval"
            )

    @cached_property
    def model(self) -> Any:
        import transformers

        loader = getattr(transformers, MODEL_CLASSES[str(self.kind)])
        model, report = self.checkpoint.load(loader, dtype=self.dtype, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):
            raise SquareError(f"{self.info.name} is not a retrieval checkpoint: it lacks {missing[0]}")
        with within_memory():
            return model.to(best_device()).eval()

    @cached_property
    def calibration(self) -> tuple[float, float] | None:
        """SigLIP was trained to say whether one pair matches. The others only compare pairs."""
        if self.kind != "siglip":
            return None
        return self.model.logit_scale.exp().item(), self.model.logit_bias.item()

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoImageProcessor

        return self.checkpoint.load(AutoImageProcessor)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return self.checkpoint.load(AutoTokenizer)

    @cached_property
    def _config(self) -> Any:
        from transformers import AutoConfig

        return self.checkpoint.load(AutoConfig)

    @cached_property
    def decode_side(self) -> int | None:
        _ = self._processor  # Loaded here, before the decoding threads race for it.
        return self._decode_side(self._config.vision_config.image_size)

    def prepare(self, image: Image) -> NDArray[Any]:
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()

    def _image_features(self, pixels: Any) -> Any:
        if self.kind == "blip":
            hidden = self.model.vision_model(pixel_values=pixels).last_hidden_state
            return self.model.vision_proj(hidden[:, 0])
        return self.model.get_image_features(pixel_values=pixels).pooler_output

    def _tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        # SigLIP 2 was trained on lower case, but unlike the others, its tokenizer does not lower a text.
        with self._tokenizing:
            return self._tokenizer([text.lower() for text in texts], split_special_tokens=True, **options)

    def fits(self, text: str) -> bool:
        return len(self._tokenize([text])["input_ids"][0]) <= self._max_tokens

    @property
    def _max_tokens(self) -> int:
        positions = int(self._config.text_config.max_position_embeddings)
        return min(positions, BLIP_TOKENS) if self.kind == "blip" else positions

    def _text_features(self, texts: Sequence[str]) -> Any:
        # SigLIP pools the last position and was trained with visible padding.
        siglip = self.kind == "siglip"
        tokens = self._tokenize(
            texts,
            padding="max_length" if siglip else True,
            truncation=True,
            max_length=self._max_tokens,
            return_attention_mask=not siglip,
            return_token_type_ids=False,
            return_tensors="pt",
        ).to(best_device())
        if self.kind == "blip":
            hidden = self.model.text_encoder(**tokens).last_hidden_state
            return self.model.text_proj(hidden[:, 0])
        return self.model.get_text_features(**tokens).pooler_output
