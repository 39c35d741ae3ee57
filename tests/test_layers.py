"""The AWD-LSTM's parts against torch's own, and its five dropouts."""

import pickle

import pytest
import torch
from torch import nn

from zoo.batching import Limits, length_batches, original_order
from zoo.nn import output_loss as loss_module
from zoo.nn.awd_lstm import AwdLstm
from zoo.nn.config import Dropouts, NetworkSettings
from zoo.nn.layers import spatial_dropout
from zoo.nn.lstm import run_lstm
from zoo.nn.output_loss import output_loss
from zoo.nn.spans import read_in_spans

NO_DROPOUT = dict.fromkeys(Dropouts.model_fields, 0.0)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


def network(**dropouts):
    torch.manual_seed(0)
    built = AwdLstm(
        30, NetworkSettings(embedding_width=8, hidden_width=12, layers=3, dropout=Dropouts(**NO_DROPOUT | dropouts))
    )
    built.encoder.initialize()
    return built


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "steps", "error"), [(torch.float32, 3, 2e-3), (torch.float32, 9, 2e-3), (torch.bfloat16, 9, 0.05)]
)
def test_the_lstm_and_its_gradients_equal_torchs(device, dtype, steps, error):
    torch.manual_seed(0)
    theirs = nn.LSTM(5, 6).to(device)
    inputs, hidden, cell = (
        torch.randn(*shape, device=device, requires_grad=True) for shape in ((steps, 2, 5), (2, 6), (2, 6))
    )
    leaves, mix = [inputs, hidden, cell, *theirs.parameters()], torch.randn(steps, 2, 6, device=device)

    def results(outputs, state):
        return [outputs.float(), *torch.autograd.grad((outputs * mix).sum() + state[0].sum() + state[1].sum(), leaves)]

    ours = results(*run_lstm(inputs.to(dtype), (hidden, cell), list(theirs.parameters())))
    torch.testing.assert_close(ours, results(*theirs(inputs, (hidden[None], cell[None]))), atol=error, rtol=error)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.1)])
def test_a_layer_wide_enough_for_packed_weights_equals_torchs(dtype, error):
    torch.manual_seed(0)
    theirs = nn.LSTM(70, 100)
    inputs, hidden, cell = (torch.randn(*shape, requires_grad=True) for shape in ((7, 13, 70), (13, 100), (13, 100)))
    leaves, mix = [inputs, hidden, cell, *theirs.parameters()], torch.randn(7, 13, 100)

    def results(outputs, state):
        return [outputs.float(), *torch.autograd.grad((outputs * mix).sum() + state[0].sum() + state[1].sum(), leaves)]

    ours = results(*run_lstm(inputs.to(dtype), (hidden, cell), list(theirs.parameters())))
    torch.testing.assert_close(ours, results(*theirs(inputs, (hidden[None], cell[None]))), atol=error, rtol=error)


def wide_network():
    built = AwdLstm(500, NetworkSettings(embedding_width=96, hidden_width=100))
    built.encoder.initialize()
    return built.eval()


def assert_reads_as_it_trains(model, ids):
    def results():
        states, _, state = model.encoder(ids)
        return model.logits(states), state, model.encoder.step(ids[0], state)

    with torch.no_grad():
        found = results()
    torch.testing.assert_close(found, results())


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (3, 13), (45, 13)])
def test_reading_without_gradients_gives_the_same_logits(shape):
    assert_reads_as_it_trains(wide_network(), torch.randint(500, shape))


@pytest.mark.parametrize(("forget_bias", "most_reads"), [(0.0, 7), (3.0, 20), (30.0, 33)])
def test_a_long_text_read_in_spans_gives_the_same_states_however_long_the_memory(forget_bias, most_reads):
    encoder, ids, reads = network().encoder.eval(), torch.randint(30, (2003, 1)), []

    def read(block, state):
        reads.append(len(block))
        return encoder(block, state)[1:]

    with torch.no_grad():
        for layer in encoder.layers:
            layer.input_bias.view(4, -1)[1] += forget_bias
        before = encoder(ids[:9]).state
        expected = encoder(ids, before)[1:]
        torch.testing.assert_close(read_in_spans(read, ids, before), expected, atol=5e-5, rtol=5e-5)
    assert len(reads) <= most_reads


def test_packed_weights_follow_every_change_and_stay_out_of_a_pickle():
    model, ids = wide_network(), torch.randint(500, (3, 2))
    assert_reads_as_it_trains(model, ids)
    model.load_state_dict(wide_network().state_dict())
    assert_reads_as_it_trains(model, ids)
    model.train()(ids, ids, None)[0].backward()
    torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()
    assert_reads_as_it_trains(model.eval(), ids)
    assert_reads_as_it_trains(pickle.loads(pickle.dumps(model)), ids)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("width", "classes"), [(4, 9), (40, 900)])
def test_the_output_loss_equals_cross_entropy_over_several_blocks(device, monkeypatch, width, classes):
    monkeypatch.setattr(loss_module, "CPU_BLOCK", 1)
    shapes = (600, width), (classes, width), (classes,)
    leaves = [torch.randn(*shape, device=device, requires_grad=True) for shape in shapes]
    targets = torch.randint(classes, (600,), device=device)
    losses = output_loss(*leaves, targets), nn.functional.cross_entropy(nn.functional.linear(*leaves), targets)
    torch.testing.assert_close(*([loss, *torch.autograd.grad(3 * loss, leaves)] for loss in losses))


@pytest.mark.parametrize("name", Dropouts.model_fields)
def test_each_dropout_acts_in_training_only(name):
    encoder, ids = network(**{name: 0.5}).encoder, torch.randint(30, (6, 4))
    assert not torch.equal(encoder(ids).output, encoder(ids).output)
    encoder.eval()
    assert torch.equal(encoder(ids).output, encoder(ids).output)
    assert torch.equal(encoder(ids).output, network().encoder(ids).output)


def test_gradients_reach_the_raw_weight_except_where_it_was_dropped():
    encoder = network(weight=0.5).encoder
    encoder(torch.randint(30, (6, 4))).output.sum().backward()
    for layer in encoder.layers:
        assert 0.35 < (layer.hidden_weight.grad == 0).float().mean() < 0.65


def test_one_mask_serves_a_whole_sequence():
    dropped = network(output=0.5).encoder(torch.randint(30, (6, 4))).output == 0
    assert (dropped == dropped[0]).all()
    assert (dropped[0] != dropped[0, 0]).any()


def test_embedding_dropout_drops_whole_words():
    encoder = network(embedding=0.5).encoder
    encoder(torch.arange(30).repeat(2).view(6, 10)).output.sum().backward()
    assert set((encoder.embedding.grad == 0).sum(dim=1).tolist()) == {0, 8}


def test_the_output_is_tied_and_the_penalties_are_ar_and_tar():
    model, ids = network(), torch.zeros(6, 4, dtype=torch.long)
    loss, penalty, _ = model(ids, ids, model.encoder.initial_state(4))
    states = model.encoder(ids).raw
    torch.testing.assert_close(penalty, 2 * states.square().mean() + (states[1:] - states[:-1]).square().mean())
    loss.backward()
    assert model.encoder.embedding.grad[29].abs().sum() > 0


def test_batches_by_length_keep_their_limits_and_their_order_can_be_undone():
    lengths = [2, 9, 0, 3, 3, 3, 30]
    batches = length_batches(lengths, Limits(tokens=20, padding=4, rows=2))
    assert [batch.tolist() for batch in batches] == [[6], [1], [3, 4], [5, 0], [2]]
    flat = [lengths[row] for batch in batches for row in batch]
    assert [flat[place] for place in original_order(batches)] == lengths


@pytest.mark.parametrize("time_axis", [0, 1])
def test_spatial_dropout_drops_the_same_channels_at_every_step(time_axis):
    torch.manual_seed(0)
    states = torch.ones(4, 4, 50)
    dropped = spatial_dropout(states, 0.5, True, time_axis)
    assert dropped.unique().tolist() == [0, 2]
    assert not dropped.diff(dim=time_axis).any()
    assert dropped.diff(dim=1 - time_axis).any()
    assert spatial_dropout(states, 0.5, False, time_axis) is states
