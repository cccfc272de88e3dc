"""An affine maximiser: a truthful vote in which agents have weights and options have boosts.

The option with the maximum weighted value plus boost wins, and each agent pays for the loss that it
causes the others. Any weights are truthful, so they can be tuned: here for the revenue.
"""

import numpy as np

import algofit


def decide(values, weights, boosts):
    """Return the winning option and each agent's payment, given a row of values for each agent."""

    def compute_welfare(option, excluded_agent=None):
        others = (agent for agent in range(len(values)) if agent != excluded_agent)
        return boosts[option] + sum(weights[agent] * values[agent][option] for agent in others)

    options = range(len(boosts))
    winner = max(options, key=compute_welfare)
    losses = [
        max(compute_welfare(option, agent) for option in options) - compute_welfare(winner, agent)
        for agent in range(len(values))
    ]
    return winner, [loss / weight for loss, weight in zip(losses, weights, strict=True)]


@algofit.family(boost=(0.0, 2.0), maximize=True)
def revenue(values, boost=0.0):
    """Return the total payment when option 0, the status quo, has `boost`. At 0 this is VCG."""
    return sum(decide(values, [1, 1, 1], [boost, 0, 0])[1])


def committees(count, seed):
    """Return `count` instances: three agents' values for the status quo and for two projects."""
    values = np.random.default_rng(seed).random((count, 3, 3)) ** 3 * [0, 1, 1]
    return values.tolist()


if __name__ == "__main__":
    fit = algofit.tune(revenue, committees(300, seed=0))
    print(fit)
