"""SigLIP, SigLIP 2, CLIP, MetaCLIP 2 and BLIP retrieval models, through transformers."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL.Image import Image

from square.data import Vectors, unit
from square.encoders.base import EncoderInfo
from square.encoders.torch_base import TorchEncoder
from square.errors import SquareError
from square.system.devices import best_device, within_memory
from square.system.hub import Checkpoint, locate

# By model type. Fixed-resolution SigLIP 2 is of the type "siglip", and only NaFlex is "siglip2".
MODEL_CLASSES = {
    "siglip": "SiglipModel",
    "siglip2": "Siglip2Model",
    "clip": "CLIPModel",
    "metaclip_2": "MetaClip2Model",
    "blip": "BlipForImageTextRetrieval",
}
SIGLIPS = ("siglip", "siglip2")
# BLIP's retrieval was trained on this many tokens, though its tokenizer takes 512.
BLIP_TOKENS = 35


def load(name: str, precision: str, cache: Path) -> "TransformersEncoder":
    checkpoint = locate(name, cache)
    kind = NaFlexEncoder if checkpoint.config.get("model_type") == "siglip2" else TransformersEncoder
    return kind(checkpoint, precision)


class TransformersEncoder(TorchEncoder):
    def __init__(self, checkpoint: Checkpoint, precision: str) -> None:
        super().__init__(EncoderInfo(checkpoint.name, checkpoint.revision, precision))
        self.checkpoint = checkpoint
        self.kind = checkpoint.config.get("model_type")
        if self.kind not in MODEL_CLASSES:
            raise SquareError(
                f"{checkpoint.name} is a {self.kind} model; an encoder must be SigLIP, "
                "SigLIP 2, CLIP, MetaCLIP 2 or BLIP retrieval"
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
        if self.kind not in SIGLIPS:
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

    def prepare(self, image: Image) -> Any:
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()

    def _image_features(self, pixels: Any) -> Any:
        if self.kind == "blip":
            hidden = self.model.vision_model(pixel_values=pixels).last_hidden_state
            return self.model.vision_proj(hidden[:, 0])
        return self.model.get_image_features(pixel_values=pixels).pooler_output

    def _tokenize(self, texts: Sequence[str], **options: Any) -> Any:
        # All but MetaCLIP 2 were trained on lower case, which SigLIP 2's tokenizer does not apply.
        if self.kind != "metaclip_2":
            texts = [text.lower() for text in texts]
        with self._tokenizing:
            return self._tokenizer(list(texts), split_special_tokens=True, **options)

    def fits(self, text: str) -> bool:
        return len(self._tokenize([text])["input_ids"][0]) <= self._max_tokens

    @property
    def _max_tokens(self) -> int:
        positions = int(self._config.text_config.max_position_embeddings)
        return min(positions, BLIP_TOKENS) if self.kind == "blip" else positions

    def _text_features(self, texts: Sequence[str]) -> Any:
        # SigLIP pools the last position and was trained with visible padding.
        siglip = self.kind in SIGLIPS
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


class NaFlexEncoder(TransformersEncoder):
    """It keeps a picture's aspect ratio, so each comes as patches, with their mask and their grid's shape."""

    @cached_property
    def decode_side(self) -> int | None:
        # No picture's shorter side is longer than that of a square one.
        patches = math.isqrt(self._processor.max_num_patches)
        return self._decode_side(patches * self._processor.patch_size)

    def prepare(self, image: Image) -> Any:
        return dict(self._processor(images=image, return_tensors="pt"))

    def encode_images(self, prepared: Sequence[Any]) -> Vectors:
        import torch

        with torch.inference_mode(), within_memory():
            batch = {key: torch.cat([one[key] for one in prepared]).to(best_device()) for key in prepared[0]}
            batch["pixel_values"] = batch["pixel_values"].to(self.dtype)
            return unit(self.model.get_image_features(**batch).pooler_output.float().cpu().numpy())
