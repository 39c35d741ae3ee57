"""Packed training batches give each text the states that it has alone."""

import numpy as np
import pytest
import torch

from zoo.hub.packing import POSITIONS_FOLLOW_PADDING, packed_states

transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize("architecture", POSITIONS_FOLLOW_PADDING)
@pytest.mark.parametrize("lengths", [[3], [64, 1, 63, 2], [5, 70, 31, 31, 9, 128, 2]])
def test_a_packed_text_has_the_states_that_it_has_alone(architecture, lengths):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=50, initializer_range=0.5, **sizes)
    transformer, random = transformers.AutoModel.from_config(config).eval(), np.random.default_rng(0)
    texts = [random.integers(2, 50, length).tolist() for length in lengths]
    states, mask = packed_states(transformer, texts)
    assert mask.sum(dim=1).tolist() == lengths
    for text, own in zip(texts, states, strict=True):
        alone = transformer(input_ids=torch.tensor([text])).last_hidden_state[0]
        torch.testing.assert_close(own[: len(text)], alone, atol=1e-4, rtol=1e-4)
