"""How far a cache should trust a predictor of reuse (Lykouris and Vassilvitskii 2018).

Requested pages are marked, and a miss with all pages marked starts a new phase. A miss on a new
page starts a chain, and a miss on a page that a chain evicted extends it. Up to the length `trust`
a chain evicts the unmarked page predicted to return last, and then a random unmarked one.
"""

import random

import numpy as np

import algofit

CACHE_SIZE = 8


@algofit.family(trust=(0.0, float(CACHE_SIZE)), bounds=(0, 1))
def miss_rate(trace, trust=0.0):
    """Return the fraction of requests in `trace` that miss. ``trust=0`` ignores the predictor."""
    rng = random.Random(str(trace))  # seeded by the instance, so that the score is deterministic
    predicted_reuse, marked, chain_lengths, miss_count = {}, set(), {}, 0
    for page, predicted in trace:
        if page not in predicted_reuse:
            miss_count += 1
            if len(predicted_reuse) == CACHE_SIZE:
                if len(marked) == CACHE_SIZE:
                    marked, chain_lengths = set(), {}
                length = chain_lengths.get(page, 0) + 1
                unmarked = sorted(predicted_reuse.keys() - marked)
                victim = (
                    max(unmarked, key=predicted_reuse.get)
                    if length <= trust
                    else rng.choice(unmarked)
                )
                chain_lengths[victim] = length
                del predicted_reuse[victim]
        predicted_reuse[page] = predicted
        marked.add(page)
    return miss_count / len(trace)


def worst_ratio(trust):
    """Return a bound on the expected competitive ratio that holds for any predictions.

    Every policy misses at least half of the new pages. Each new page starts a chain of at most
    `trust` predicted evictions and then random ones, whose mean count is at most a harmonic number.
    """
    return 2 * (int(trust) + sum(1 / k for k in range(1, CACHE_SIZE + 1)))


def generate_traces(count, seed):
    """Return `count` traces over 14 pages. Each request has a noisy prediction of its next use."""
    rng = np.random.default_rng(seed)
    traces = []
    for pages in rng.zipf(1.3, (count, 200)) % 14:
        next_requests = [
            next((t for t in range(k + 1, 200) if pages[t] == p), 400) for k, p in enumerate(pages)
        ]
        traces.append(
            list(zip(pages.tolist(), rng.normal(next_requests, 25).tolist(), strict=True))
        )
    return traces


if __name__ == "__main__":
    fit = algofit.tune(miss_rate, generate_traces(60, seed=0))
    print(
        fit, f"\nWhatever is predicted, the ratio is at most {worst_ratio(**fit.parameters):.2f}."
    )
