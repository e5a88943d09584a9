"""Forecasts of machines' utilisation, made again every three days, unless a machine's pattern is unchanged.

python examples/forecast.py FOLDER [MACHINES]     # on seeded series; 100 machines unless given
"""

import sys

import numpy as np

import hybridray as hr

DAYS, EVERY = 90, 3  # of history, and between runs
HOUR, DAY = 12, 288  # samples
CHANGING = 0.03  # the share of machines whose pattern changes between two runs
HORIZON = 30 * 24  # hours


def clean(samples):
    """Bridges the samples that a machine failed to send."""
    if (missing := np.isnan(samples)).any():
        samples = samples.copy()
        samples[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), samples[~missing])
    return samples.clip(0, 100)


def roll_up(samples):
    return samples.reshape(-1, HOUR).mean(axis=1, dtype=float)


def fit(hours, steps=12):
    """Holt-Winters with a damped trend and a daily season, for every smoothing on a grid at once.

    Each is scored by how well it foresaw each next day, and their forecasts are averaged by likelihood.
    """
    ranges = (0.002, 0.1), (1e-7, 1e-4), (0.01, 0.3)
    alpha, beta, gamma = (axis.ravel() for axis in np.meshgrid(*(np.geomspace(*r, steps) for r in ranges)))
    damping, days = 0.995, hours.reshape(-1, 24)
    level, trend, loss = np.full(len(alpha), days[:7].mean()), np.zeros(len(alpha)), np.zeros(len(alpha))
    season = days[:7].mean(axis=0)[:, None] - level
    ahead = np.cumsum(damping ** np.arange(1, HORIZON + 1))[:, None]
    for day in days:
        loss += np.square(day[:, None] - level - season - ahead[:24] * trend).sum(axis=0)
        for hour, observed in enumerate(day):
            trend *= damping
            level += trend
            error = observed - level - season[hour]
            level += alpha * error
            trend += beta * error
            season[hour] += gamma * error
    weights = (loss.min() / loss) ** len(days) if loss.min() else np.ones(len(loss))
    weights /= weights.sum()
    return (level @ weights + ahead[:, 0] * (trend @ weights) + np.resize(season @ weights, HORIZON)).clip(
        0, 100
    )


STAGES = [clean, roll_up, fit]


def change_of(machine):
    """The run, from 1, before which the machine's pattern changes for good. Most lie far in the future."""
    return int(np.random.default_rng([machine, 0]).geometric(CHANGING))


def utilisation(machine, run):
    """The percentages, every five minutes, of the 90 days before a run. Past samples never change."""
    days = np.arange((DAYS + run * EVERY) * DAY) / DAY
    traits, noise, wander, gaps = (np.random.default_rng([machine, part]) for part in range(1, 5))
    level, growth, peak = traits.uniform(20, 55), traits.normal(0, 0.03), traits.uniform()
    swings, phases = traits.uniform([3, 0, 0], [14, 5, 3]), [peak, *traits.uniform(size=2)]
    one_day = sum(
        swing * np.cos(2 * np.pi * (n + 1) * (days[:DAY] - phase))
        for n, (swing, phase) in enumerate(zip(swings, phases, strict=True))
    )
    series = level + growth * days + np.resize(one_day, len(days))
    start = (DAYS + (change_of(machine) - 1) * EVERY) * DAY + traits.integers(DAY)
    series[start:] += _change(traits, days[start:], peak)
    series += noise.normal(0, 4, len(days)) + np.repeat(wander.normal(0, 1, len(days) // HOUR), HOUR)
    series[gaps.random(len(days)) < 0.002] = np.nan
    return series[-DAYS * DAY :].astype(np.float32)


def _change(traits, days, peak):
    """By 8 to 25 points: a new level, a ramp, a new daily job of four hours, or a wider daily swing."""
    kind, size = traits.integers(4), traits.uniform(8, 25)
    return (
        size
        * [
            np.full(len(days), traits.choice([-1, 1])),
            np.minimum(1, (days - days[:1]) / 2),
            (days - traits.uniform()) % 1 < 4 / 24,
            np.cos(2 * np.pi * (days - peak)),
        ][kind]
    )


def main(folder, machines=100, **job):
    with hr.open(folder, create=True) as warehouse:
        if "machines" not in warehouse:
            warehouse.execute("CREATE DataType machines (number Integer, cpu Vector) KEY (number)")
        flow = warehouse.workflow("forecast", STAGES, signature=hr.similarity.Haar(), tolerance=2.0)
        for run in range(3):
            for number in range(int(machines)):
                warehouse["machines"].put({"number": number, "cpu": utilisation(number, run)})
            done = flow.apply(warehouse["machines"], inputs="cpu", **job)
            print(f"day {DAYS + run * EVERY}: {done.computed} fitted, {done.reused} reused")
        print(flow.report())


if __name__ == "__main__":
    main(*sys.argv[1:])
