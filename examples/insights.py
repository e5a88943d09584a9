"""Views of videos: counters by the minute that expire after a week, and a job that rolls them up to days.

python examples/insights.py FOLDER
"""

import sys
from collections import Counter

import hybridray as hr

MODEL = """
    CREATE DataType IF NOT EXISTS Insights (
        video String,
        MinutesCounters Map<Integer> TTL 7 DAYS,
        DailyCounters Map<Integer>
    ) KEY (video)
"""
LOG = [
    ("Pink Floyd", "2012-01-01 00:01", 5),
    ("Pink Floyd", "2012-01-01 00:05", 3),
    ("John Stewart", "2012-01-01 00:01", 15),
    ("BBC Documentary", "2012-01-01 00:01", 8),
    ("BBC Documentary", "2012-01-02 02:30", 2),
]


def record(insights, video, minute, views=1):
    """Any number of web servers may call this at once. It makes the video's object and the column."""
    insights.increment(video, "MinutesCounters", views, column=minute)


def days_that_grew(video):
    totals = Counter()
    for minute, views in (video["MinutesCounters"] or {}).items():
        totals[minute[:10]] += views
    # Once a day's first minutes have expired, the rest add up to less than its true total.
    if grown := totals - Counter(video["DailyCounters"]):
        yield video.id, {day: totals[day] for day in grown}


def roll_up(insights, **options):
    """Run it every day. It sets totals and does not add to them, so a second run does no harm."""
    for video, days in insights.map_reduce(days_that_grew, **options):
        insights.put({"DailyCounters": days}, video)


def main(folder, **options):
    with hr.open(folder, create=True) as warehouse:
        warehouse.execute(MODEL)
        for entry in LOG:
            record(warehouse["Insights"], *entry)
        roll_up(warehouse["Insights"], **options)
        for row in warehouse.execute("SELECT id, column, value FROM Insights.DailyCounters"):
            print(*row, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
