"""What online tuning can and cannot do (Gupta and Roughgarden 2016; Balcan et al. 2018).

An adversary that keeps halving an interval forces any tuner to a regret of T / 2. Noise on its
breakpoints disperses them, and regret becomes sublinear; but it cannot fall below sqrt(T).
"""

import math

import numpy as np

import algofit

MAX_RHO = 0.25  # the largest exponent for which the graphs are constructed


def generate_nested_intervals(round_count, high, rng):
    """Yield random halves of the previous interval, from [0, `high`]. Floats allow about 40."""
    low = 0.0
    for _ in range(round_count):
        middle = (low + high) / 2
        low, high = (low, middle) if rng.random() < 0.5 else (middle, high)
        yield low, high


def measure_regret(steps, seed):
    """Return the regret on `steps`: for each round, edges from 0 to 1 and each piece's gain."""
    tuner = algofit.online(space={"p": (0.0, 1.0)}, maximize=True, feedback="full", seed=seed)
    for edges, gains in steps:
        is_wide = np.diff(edges) > 0
        edges, gains = np.append(np.array(edges[:-1])[is_wide], 1), np.array(gains)[is_wide]
        played = np.searchsorted(edges[1:-1], tuner.suggest()["p"], side="right")
        tuner.observe(gains[played], landscape=(edges, gains))
    return tuner.summary().regret


def generate_halving_rounds(round_count, rng, noise=0.0):
    """Yield rounds with gain 1 on nested intervals, whose ends have Gaussian `noise` added."""
    for ends in generate_nested_intervals(round_count, 1.0, rng):
        low, high = np.sort(np.clip(ends + noise * rng.normal(size=2), 0, 1))
        yield [0, low, high, 1], [0, 1, 0]


def build_adversarial_graph(low, high, hub_count=22, fan_degree=20, size=2000):
    """Return a graph on which greedy finds the heavy independent set only if low < rho < high.

    The heavy set has `size` vertices of weight 1. Hubs are adjacent to all of them, and rank first
    if rho is too low. Fans are adjacent to `fan_degree` each, and rank first if it is too high.
    """
    heavy, fan_count = np.arange(size), size // fan_degree
    edges = [np.c_[heavy, np.full(size, size + hub)] for hub in range(hub_count)]
    edges.append(np.c_[heavy, size + hub_count + heavy // fan_degree])
    hub_weight = ((size + 1) / (hub_count + 2)) ** low
    fan_weight = ((fan_degree + 1) / (hub_count + 2)) ** high
    weights = np.repeat([1, hub_weight, fan_weight], [size, hub_count, fan_count])
    return algofit.Graph(range(len(weights)), np.concatenate(edges), weights)


def measure_graph_regret(round_count, seed):
    """Return the regret of greedy independent set on such graphs, over the heavy set's weight."""
    graphs = [
        build_adversarial_graph(*ends)
        for ends in generate_nested_intervals(round_count, MAX_RHO, np.random.default_rng(seed))
    ]
    return (
        algofit.online("mwis", graphs, range={"rho": (0, MAX_RHO)}, seed=seed).summary().regret
        / 2000
    )


def generate_coin_flip_rounds(round_count, rng):
    """Yield coin flips between the two halves, then sqrt(T) rounds that favour the winning half."""
    root = math.isqrt(round_count)
    flips = rng.random(round_count - root) < 0.5 + rng.choice([-1, 1]) / (8 * root)
    yield from (([0, 0.5, 1], [1 - flip / 2, 0.5 + flip / 2]) for flip in flips)
    best = 0.75 if flips.mean() > 0.5 else 0.25
    yield from [([0, best - 0.1, best + 0.1, 1], [0, 1, 0])] * root


def average_over_seeds(measure, seed_count):
    """Return the mean of ``measure(rng, seed)`` over `seed_count` seeds."""
    return np.mean([measure(np.random.default_rng(seed), seed) for seed in range(seed_count)])


if __name__ == "__main__":
    forced = average_over_seeds(
        lambda rng, seed: measure_regret(generate_halving_rounds(40, rng), seed), 20
    )
    print(f"Halving, 40 rounds: regret {forced:.1f}; no tuner can expect less than 20.")
    trapped = average_over_seeds(lambda _, seed: measure_graph_regret(24, seed), 10)
    print(f"The same on graphs, 24 rounds: regret {trapped:.1f}; theory says at least 11.")
    smooth, flipped = {}, {}
    for rounds in (100, 400, 1600):
        smooth[rounds] = average_over_seeds(
            lambda rng, s, t=rounds: measure_regret(generate_halving_rounds(t, rng, 0.02), s), 4
        )
        flipped[rounds] = average_over_seeds(
            lambda rng, s, t=rounds: measure_regret(generate_coin_flip_rounds(t, rng), s), 4
        )
        print(
            f"{rounds} rounds: smoothed halving {smooth[rounds]:.1f}, which is "
            f"{smooth[rounds] / rounds:.1%} a round; coin flips {flipped[rounds]:.1f}, "
            f"against a lower bound of {math.sqrt(rounds) / 64:.2f}."
        )
