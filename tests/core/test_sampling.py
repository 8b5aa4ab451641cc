"""PyTorch's random tensors have their distributions."""

import numpy as np
import pytest

import autocnn as ac

COUNT = 20_000


def test_bernoulli_and_normal():
    chances = ac.tensor([0.0, 0.3, 1.0])
    np.testing.assert_allclose(ac.bernoulli(chances.expand(COUNT, 3)).mean(0), chances, atol=0.015)
    assert ac.empty(COUNT, dtype=ac.bool).bernoulli_(0.8).mean().item() == pytest.approx(0.8, abs=0.015)
    draws = ac.normal(ac.tensor([1.0, -2.0]).expand(COUNT, 2), ac.tensor([0.5, 0.0]))
    np.testing.assert_allclose([draws.mean(0), draws.std(dim=0)], [[1, -2], [0.5, 0]], atol=0.015)
    assert set(ac.zeros(200, dtype=ac.long).random_(2, 5).tolist()) == {2, 3, 4}


@pytest.mark.parametrize(("replacement", "second"), [(True, [0.25, 0, 0.75]), (False, [0.75, 0, 0.25])])
def test_multinomial(replacement, second):
    draws = ac.multinomial(ac.tensor([1.0, 0.0, 3.0]).expand(COUNT, 3), 2, replacement)
    shares = [np.bincount(column, minlength=3) / COUNT for column in draws.numpy().T]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], second], atol=0.015)
    assert shares[0][1] == shares[1][1] == 0


def test_a_generator_is_a_stream_of_its_own():
    def draw(seed):
        own = ac.Generator().manual_seed(seed)
        return ac.randperm(9, generator=own).tolist(), ac.empty(2).normal_(generator=own).tolist()

    ac.manual_seed(0)
    expected = ac.rand(1).item()
    ac.manual_seed(0)
    assert draw(1) == draw(1) != draw(2)
    assert ac.rand(1).item() == expected


def test_a_compiled_step_draws_afresh():
    def draw(p):
        return ac.cat([ac.bernoulli(p), ac.normal(p, 1), ac.multinomial(p, 3), p.clone().bernoulli_()])

    def run(step):
        ac.manual_seed(0)
        return [step(ac.full(8, 0.5)).tolist() for _ in range(5)]

    step = ac.compile(draw)
    assert run(step) == run(draw)
    assert step.replays
