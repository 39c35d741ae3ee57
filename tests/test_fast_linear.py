"""The linear layers that prediction uses on a CPU."""

import pickle

import pytest
import torch
from torch import nn

from zoo.nn.linear import kernel_rows, linear, use_fast_linear


@pytest.mark.parametrize("shape", [(48,), (1, 48), (0, 48), (3, 70, 48)])
@pytest.mark.parametrize("gelu", [False, True])
def test_it_gives_what_torch_gives(shape, gelu):
    # Neither is contiguous.
    inputs, weight, bias = torch.randn(*shape, 2)[..., 0], torch.randn(48, 20).T, torch.randn(40)[::2]
    expected = nn.functional.linear(inputs, weight, bias)
    with torch.no_grad():
        found = linear(inputs, weight, bias, gelu)
    torch.testing.assert_close(found, nn.functional.gelu(expected) if gelu else expected, atol=1e-4, rtol=1e-5)


def test_rows_are_padded_a_little_to_few_sizes():
    sizes = {rows: kernel_rows(rows) for rows in range(1, 8193)}
    assert all(rows <= size <= max(rows + 3, rows * 1.125) for rows, size in sizes.items())
    assert len(set(sizes.values())) < 80
    assert all(sizes[size] == size for size in sizes.values())


def test_a_network_still_trains_and_pickles():
    network, inputs = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Linear(8, 2)), torch.randn(5, 8)
    expected, names = network(inputs), list(network.state_dict())
    use_fast_linear(network)
    with torch.no_grad():
        torch.testing.assert_close(pickle.loads(pickle.dumps(network))(inputs), expected)
    network(inputs).sum().backward()
    assert list(network.state_dict()) == names
    assert all(parameter.grad.any() for parameter in network.parameters())
