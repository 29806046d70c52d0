"""Tiny MLLMs with random weights, built from the real classes with no download."""

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

KINDS = (
    *("idefics3", "smolvlm", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5"),
    *("gemma3", "internvl", "llava_onevision"),
)
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
# Large weights, so that an answer depends on every token and position of its prompt.
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    "initializer_range": 0.3,
}
TURN = (
    "{%% for message in messages %%}%s{%% for part in message['content'] %%}"
    "{%% if part['type'] == 'image' %%}%s{%% else %%}{{ part['text'] }}{%% endif %%}"
    "{%% endfor %%}%s\n{%% endfor %%}{%% if add_generation_prompt %%}%s{%% endif %%}"
)


def build(kind, folder, reply_starts=""):
    """Saves a checkpoint of this model type in `folder`, and returns its name."""
    torch.manual_seed(0)
    others = {"gemma3": _gemma, "internvl": _internvl, "llava_onevision": _llava}
    config, processor = others.get(kind, _qwen if kind.startswith("qwen") else _smolvlm)(kind)
    processor.chat_template += reply_starts
    model = tf.AutoModelForImageTextToText.from_config(config)
    if kind == "gemma3":  # It starts at zero, which would leave the model blind.
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    # As in the published checkpoints: the runner must decode greedily all the same.
    model.generation_config = tf.GenerationConfig(
        do_sample=True, repetition_penalty=1.5, eos_token_id=processor.tokenizer.eos_token_id
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def _tokenizer(end, special, **named):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<|im_start|>", end, *special],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(["yes yes", "Yes Yes", "no no", "No No"], trainer)
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=end, pad_token="<pad>", extra_special_tokens=named
    )


def _text(tokenizer):
    ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": 0}
    return {**TEXT, **ids, "vocab_size": len(tokenizer)}


def _smolvlm(kind):
    named = {
        "image_token": "<image>",
        "fake_image_token": "<fake_token_around_image>",
        "global_image_token": "<global-img>",
    }
    tokenizer = _tokenizer("<end_of_utterance>", [*named.values(), "<video>"], **named)
    config = tf.AutoConfig.for_model(
        kind,
        text_config={"model_type": "llama", **_text(tokenizer)},
        vision_config={**VISION, "image_size": 64, "patch_size": 16, "initializer_range": 0.3},
        scale_factor=2,
        image_token_id=tokenizer.image_token_id,
        pad_token_id=0,
    )
    sizes = {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 64}}
    options = {
        "tokenizer": tokenizer,
        "image_seq_len": 4,
        "chat_template": TURN % ("<|im_start|>User:", "<image>", "<end_of_utterance>", "Assistant:"),
    }
    if kind == "idefics3":
        return config, tf.Idefics3Processor(tf.Idefics3ImageProcessor(**sizes), **options)
    return config, tf.SmolVLMProcessor(
        tf.SmolVLMImageProcessor(**sizes), video_processor=tf.SmolVLMVideoProcessor(), **options
    )


def _qwen(kind):
    special = {
        "vision_start": "<|vision_start|>",
        "image": "<|image_pad|>",
        "vision_end": "<|vision_end|>",
        "video": "<|video_pad|>",
    }
    tokenizer = _tokenizer("<|im_end|>", special.values())
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    rope = {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [4, 2, 2]}
    text = {**_text(tokenizer), "rope_parameters": rope}
    if kind.startswith("qwen3"):
        vision |= {"patch_size": 16, "deepstack_visual_indexes": [0], "num_position_embeddings": 16}
        text["head_dim"] = 16
        if kind == "qwen3_vl_moe":
            text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
        if kind == "qwen3_5":
            text["layer_types"] = ["linear_attention", "full_attention"]
            text |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
            text |= {f"linear_num_{part}_heads": 2 for part in ("key", "value")}
            rope["partial_rotary_factor"] = 1.0
        processor, video = tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor()
    else:
        vision |= {"patch_size": 14, "fullatt_block_indexes": [1]}
        processor, video = tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor()
    config = tf.AutoConfig.for_model(
        kind,
        text_config=text,
        vision_config={**vision, "initializer_range": 0.3},
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in special.items()},
    )
    return config, processor(
        tf.Qwen2VLImageProcessor(patch_size=vision["patch_size"]),
        tokenizer,
        video,
        chat_template=_chat_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )


def _chat_template(image):
    return TURN % ("<|im_start|>user\n", image, "<|im_end|>", "<|im_start|>assistant\n")


def _gemma(kind):
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<soft>"}
    tokenizer = _tokenizer("<|im_end|>", named.values(), **named)
    config = tf.Gemma3Config(
        text_config={**_text(tokenizer), "head_dim": 16},
        initializer_range=0.3,
        tie_word_embeddings=False,
        vision_config={**VISION, "image_size": 64, "patch_size": 16, "initializer_range": 0.3},
        mm_tokens_per_image=4,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in named.items()},
    )
    images = tf.Gemma3ImageProcessor(size={"height": 64, "width": 64})
    return config, tf.Gemma3Processor(images, tokenizer, _chat_template("<start_of_image>"), 4)


def _internvl(kind):
    named = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    tokenizer = _tokenizer("<|im_end|>", named.values(), **named)
    config = tf.InternVLConfig(
        text_config={"model_type": "qwen2", **_text(tokenizer)},
        vision_config={**VISION, "image_size": [64, 64], "patch_size": [16, 16], "initializer_range": 0.3},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    images = tf.GotOcr2ImageProcessor(size={"height": 64, "width": 64})
    return config, tf.InternVLProcessor(
        images, tokenizer, tf.InternVLVideoProcessor(), 4, _chat_template("<IMG_CONTEXT>")
    )


def _llava(kind):
    tokenizer = _tokenizer("<|im_end|>", ["<image>", "<video>"])
    tilings = [[64, 64], [64, 128], [128, 64], [128, 128]]
    vision = {"model_type": "siglip_vision_model", "image_size": 64, "patch_size": 16}
    config = tf.LlavaOnevisionConfig(
        text_config={"model_type": "qwen2", **_text(tokenizer)},
        vision_config={**VISION, **vision},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        video_token_index=tokenizer.convert_tokens_to_ids("<video>"),
        image_grid_pinpoints=tilings,
    )
    images = tf.LlavaOnevisionImageProcessor(size={"height": 64, "width": 64}, image_grid_pinpoints=tilings)
    return config, tf.LlavaOnevisionProcessor(
        images, tokenizer, tf.LlavaOnevisionVideoProcessor(), 16, "full", _chat_template("<image>")
    )
