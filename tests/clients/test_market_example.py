"""The example in which an attention policy learns from padded arrays, and is then cloned."""

import pytest

import fehu_py as fh
from examples import market_ppo
from examples.market_ppo import MAX_OFFERS, ROUNDS, Buy, Market, Wait


def test_the_trained_and_the_cloned_policy_beat_random_play(capsys):
    # The market refuses an illegal move, so a mask that was lost would end the run.
    market_ppo.main(updates=12, passes=10)
    lines = [line.split(": mean profit ") for line in capsys.readouterr().out.splitlines()]
    profits = {name: float(profit) for name, profit in lines}
    # Waiting in every round earns 0, so a profit takes more than to stop buying.
    assert profits["random"] < 0.2
    assert profits["trained"] > 1
    assert profits["cloned"] > 1


def test_the_market_refuses_just_the_moves_that_its_view_rules_out():
    with Market() as env:
        view, _ = env.reset(seed=0)
        too_dear = 0
        for _ in range(ROUNDS):
            legal = [index for index, offer in enumerate(view.offers) if offer.affordable]
            too_dear += len(view.offers) - len(legal)
            for index in set(range(MAX_OFFERS)) - set(legal):
                with pytest.raises(fh.IllegalAction, match=f"no affordable offer {index}"):
                    env.step(Buy(index))
            view, _, terminated, _, _ = env.step(Buy(legal[-1]) if legal else Wait())
        assert terminated
        assert too_dear
