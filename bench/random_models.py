"""Checkpoints with random weights in the default models' shapes. They cost as much to run."""

from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from square.mllms.prompts import BUILT_IN

# Qwen3-VL-4B's language model and vision tower.
QWEN_TEXT = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]},
}
QWEN_VISION = {
    "depth": 24,
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_heads": 16,
    "patch_size": 16,
    "out_hidden_size": 2560,
    "deepstack_visual_indexes": [5, 11, 17],
}
QWEN_TOKENS = {
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
}
QWEN_TEMPLATE = (
    "<|im_start|>user\n{% for part in messages[0]['content'] %}"
    "{{ part['text'] if part['type'] == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n<|im_start|>assistant\n"
)
# What a tiny model has in place of the real sizes.
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_QWEN_TEXT = TINY | {"vocab_size": 4096, "num_key_value_heads": 1}
TINY_QWEN_VISION = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_heads": 1,
    "out_hidden_size": 32,
    "deepstack_visual_indexes": [0],
}


def save_siglip(folder: Path, tiny: bool) -> None:
    """The class's defaults are the default encoder's picture tower. The text tower is never run."""
    torch.manual_seed(0)
    tf.SiglipModel(tf.SiglipConfig(text_config=TINY, vision_config=TINY if tiny else {})).save_pretrained(
        folder
    )
    tf.SiglipImageProcessor().save_pretrained(folder)


def save_qwen(folder: Path, tiny: bool, device: str) -> None:
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    with torch.device(device):
        model = tf.AutoModelForImageTextToText.from_config(qwen_config(tokenizer, tiny), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    images, videos = tf.Qwen2VLImageProcessor(patch_size=16), tf.Qwen3VLVideoProcessor()
    tf.Qwen3VLProcessor(images, tokenizer, videos, chat_template=QWEN_TEMPLATE).save_pretrained(folder)


def qwen_config(tokenizer: tf.PreTrainedTokenizerFast, tiny: bool) -> tf.Qwen3VLConfig:
    ids = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()}
    return tf.Qwen3VLConfig(
        text_config=QWEN_TEXT | (TINY_QWEN_TEXT if tiny else {}),
        vision_config=QWEN_VISION | (TINY_QWEN_VISION if tiny else {}),
        tie_word_embeddings=True,
        **ids,
    )


def _tokenizer() -> tf.PreTrainedTokenizerFast:
    """It is trained on the prompts, so that a word takes about one token, as in a real one."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=TINY_QWEN_TEXT["vocab_size"],
        special_tokens=["<pad>", "<|im_start|>", "<|im_end|>", *QWEN_TOKENS.values()],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train(sorted(map(str, BUILT_IN.rglob("*.txt"))), trainer)
    return tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<pad>")
