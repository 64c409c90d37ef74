"""A BERT with random weights that needs no download and embeds a text in a millisecond."""

import string
from pathlib import Path

WORDS = """a about and answer are aspect bad battery but claim evidence good great is it keyboard laptop
negative neutral not of opinion poor positive review says screen sentence sentiment so the this to was"""


def save_tiny_encoder(folder, *, pooler=True, **config):
    """Write the model to `folder`, the same each time. Unknown words are spelled, so texts stay distinct."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    characters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation]
    pieces += [f"##{character}" for character in characters] + WORDS.split()
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    # With BERT's usual small weights, [CLS] would be nearly the same for every text.
    settings = BertConfig(**{"vocab_size": len(vocabulary), "initializer_range": 0.2} | shape | config)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        BertModel(settings, add_pooling_layer=pooler).save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return Path(folder)
