"""The Qwen family. Its processors allow an image 16,384 tokens, so pictures are sized here."""

from typing import Any, ClassVar

from PIL.Image import Image
from qwen_vl_utils import fetch_image

from square.mllms.general import General

# A grid of 1,536 px a side keeps every pixel, at about 3,000 tokens.
MAX_PIXELS = 1536 * 1536


class Qwen(General):
    processing: ClassVar[dict[str, Any]] = {"do_resize": False}

    def _resized(self, image: Image) -> Image:
        patch = self.model.config.vision_config.patch_size
        # The library refuses a strip 200 times as long as it is wide.
        image = image.resize([max(side, max(image.size) // 100) for side in image.size])
        return fetch_image({"image": image, "max_pixels": MAX_PIXELS}, image_patch_size=patch)
