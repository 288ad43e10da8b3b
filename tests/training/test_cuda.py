"""The models that choose their own device, on a GPU. Nothing here needs a download."""

import numpy as np
import pytest
import torch

import ipbook as ip

pytestmark = pytest.mark.cuda


@pytest.fixture
def allocations():
    """A count of the GPU's allocations since the test began."""

    def total():
        return torch.cuda.memory_stats()["allocation.all.allocated"]

    before = total()
    return lambda: total() - before


@pytest.mark.parametrize("model", [ip.MaskedNetwork(), ip.Auto()])
def test_a_table_is_learned_on_the_gpu_and_its_pursuit_can_be_saved(model, allocations, tmp_path):
    X = np.random.default_rng(0).normal(size=(1000, 5))
    y = np.where(X[:, 0] > 0, X[:, 1], X[:, 2]) > 0
    pursuit = ip.InformationPursuit(ip.Columns(), model).fit(X[:800], y[:800])
    assert allocations() > 1000
    assert pursuit.score(X[800:], y[800:]) > 0.9
    pursuit.save(tmp_path / "pursuit.npz")
    loaded = ip.load_pursuit(tmp_path / "pursuit.npz")
    assert np.array_equal(loaded.predict_proba(X[800:]), pursuit.predict_proba(X[800:]))


def untrained_model(kind, folder):
    """Save a small transformer with random weights, and return some inputs for it."""
    import transformers as t

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    rng = np.random.default_rng(0)
    if kind == "pictures":
        t.Dinov2Model(t.Dinov2Config(**sizes, image_size=28)).save_pretrained(folder)
        t.BitImageProcessor(size={"shortest_edge": 28}, crop_size=28).save_pretrained(folder)
        return rng.integers(256, size=(12, 28, 28, 3), dtype=np.uint8)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    t.BertModel(t.BertConfig(**sizes, vocab_size=len(words))).save_pretrained(folder)
    t.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    return [" ".join(rng.choice(words[5:], 3 + i % 4)) for i in range(12)]


@pytest.mark.parametrize("kind", ["texts", "pictures"])
def test_the_gpu_embeds_as_the_cpu_does(kind, allocations, tmp_path):
    X, y = untrained_model(kind, tmp_path), np.arange(12) % 2
    here = ip.Similarity(tmp_path, device="cpu").fit(X, y).embed(X)
    assert allocations() == 0
    there = ip.Similarity(tmp_path, device="cuda").fit(X, y).embed(X)
    assert allocations() > 50
    assert there == pytest.approx(here, abs=0.02)  # some processors embed pictures in bfloat16
    assert ((there @ here.T).argmax(1) == np.arange(12)).all()
