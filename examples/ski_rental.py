"""How far to trust a forecast of the season's length (Purohit, Svitkina and Kumar 2018).

Renting costs 1 a day and buying costs PRICE. The lower `doubt` is, the more the day of buying
follows the forecast. For any forecast, the competitive ratio is at most 1 + 1 / doubt.
"""

import math

import numpy as np

import algofit

PRICE, MIN_DOUBT = 20, 0.05


@algofit.family(doubt=(MIN_DOUBT, 1.0), bounds=(1, 1 + 1 / MIN_DOUBT))
def ratio(season, doubt=1.0):
    """Return the cost relative to the offline optimum. ``doubt=1`` ignores the forecast."""
    days, forecast = season
    buying_day = math.ceil(doubt * PRICE if forecast >= PRICE else PRICE / doubt)
    return (days if days < buying_day else buying_day - 1 + PRICE) / min(days, PRICE)


def worst_ratio(doubt):
    """Return the worst-case competitive ratio over all seasons and forecasts."""
    return 1 + 1 / doubt


def generate_seasons(count, seed):
    """Return the lengths in days of `count` seasons, each with a noisy forecast."""
    rng = np.random.default_rng(seed)
    days = rng.integers(1, 4 * PRICE, count)
    return list(zip(days.tolist(), (days + rng.normal(0, PRICE / 2, count)).tolist(), strict=True))


if __name__ == "__main__":
    fit = algofit.tune(ratio, generate_seasons(500, seed=0))
    print(
        fit, f"\nWhatever the forecast, the ratio is at most {worst_ratio(**fit.parameters):.2f}."
    )
