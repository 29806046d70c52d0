"""Tiny random-weight encoders, built from the real classes with no download."""

import io
import json
import string

import torch

from square.encoders.fast import samples

SIZES = {"hidden_size": 32, "intermediate_size": 37, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = {**SIZES, "image_size": 32, "patch_size": 16, "initializer_range": 0.2}
LENGTH = 40


def tiny_siglip(folder):
    """A random SigLIP whose widths are no multiples of the rotation, and whose patches leave a margin."""
    import sentencepiece
    import transformers

    vocabulary = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(samples.TEXTS),
        model_writer=vocabulary,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(vocabulary.getvalue())
    transformers.SiglipTokenizer(str(folder / "spiece.model")).save_pretrained(folder)
    transformers.SiglipImageProcessor(
        size={"height": 30, "width": 30}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4]
    ).save_pretrained(folder)
    tower = {"hidden_size": 48, "intermediate_size": 75, "num_hidden_layers": 2, "num_attention_heads": 3}
    text = {"vocab_size": 40, "max_position_embeddings": 24, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.SiglipConfig(
        text_config=tower | text, vision_config=tower | {"image_size": 30, "patch_size": 7}
    )
    torch.manual_seed(0)
    model = transformers.SiglipModel(config)
    for weight in model.parameters():  # Biases and gains start as zeros and ones, which would hide faults.
        weight.data += torch.randn_like(weight) * (0.2 if weight.ndim == 1 else 0.05)
    model.save_pretrained(folder)
    return str(folder)


def tiny_blip(folder):
    import transformers as t

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    words += [f"##{letter}" for letter in string.ascii_lowercase]
    text = {**SIZES, "vocab_size": len(words), "max_position_embeddings": LENGTH}
    torch.manual_seed(0)
    config = t.BlipConfig(text_config=text, vision_config=VISION, image_text_hidden_size=16)
    t.BlipForImageTextRetrieval(config).save_pretrained(folder)
    tokenizer = t.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
    t.BlipProcessor(t.BlipImageProcessor(size={"height": 32, "width": 32}), tokenizer).save_pretrained(folder)
    return str(folder)


def tiny_clip(folder):
    import transformers as t

    words = [
        *string.ascii_lowercase,
        *(f"{c}</w>" for c in string.ascii_lowercase),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    ends = {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    text = {**SIZES, **ends, "vocab_size": len(words), "max_position_embeddings": LENGTH}
    torch.manual_seed(0)
    t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=16)).save_pretrained(
        folder
    )
    tokenizer = t.CLIPTokenizer(vocab={word: n for n, word in enumerate(words)}, merges=[])
    images = t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    t.CLIPProcessor(images, tokenizer).save_pretrained(folder)
    return str(folder)


def tiny_naflex(folder):
    import transformers as t

    words = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *string.ascii_lowercase, "a▁"]
    text = {
        **SIZES,
        "vocab_size": len(words),
        "max_position_embeddings": LENGTH,
        "bos_token_id": 2,
        "eos_token_id": 1,
    }
    vision = {**SIZES, "patch_size": 8, "num_patches": 16}
    torch.manual_seed(0)
    t.Siglip2Model(t.Siglip2Config(text_config=text, vision_config=vision)).save_pretrained(folder)
    vocabulary = {word: n for n, word in enumerate(words)}
    tokenizer = t.Siglip2Tokenizer(vocabulary, [("a", "▁")], add_bos_token=True, add_eos_token=True)
    tokenizer.save_pretrained(folder)
    t.Siglip2ImageProcessor(patch_size=8, max_num_patches=16).save_pretrained(folder)
    return str(folder)


def letter_tokenizer():
    """XLM-R's, which MetaCLIP 2 uses. It tells capitals from small letters."""
    import transformers as t

    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", "▁a", *string.ascii_letters]
    return t.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces])


def tiny_metaclip_2(folder):
    import transformers as t

    tokenizer = letter_tokenizer()
    ends = {"bos_token_id": 0, "eos_token_id": 2}
    text = {**SIZES, **ends, "vocab_size": len(tokenizer), "max_position_embeddings": LENGTH}
    torch.manual_seed(0)
    config = t.MetaClip2Config(text_config=text, vision_config=VISION, projection_dim=16)
    t.MetaClip2Model(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}).save_pretrained(
        folder
    )
    return str(folder)


def tiny_open_clip(folder):
    import open_clip

    config = {
        "embed_dim": 16,
        # Patch dropout makes a model that is left in training mode give other vectors each time.
        "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8, "patch_dropout": 0.5},
        "text_cfg": {"context_length": LENGTH, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2},
    }
    (folder / "Tiny.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder / "Tiny.json")
    torch.manual_seed(0)
    torch.save(open_clip.create_model("Tiny").state_dict(), folder / "tiny.pt")
    return f"Tiny:{folder / 'tiny.pt'}"
