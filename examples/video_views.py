"""How often each video was watched: from a collection of log entries into a collection of totals.

python examples/video_views.py FOLDER                                          # with a few sample entries
hybridray run site video_logs examples/video_views.py --into video_summary     # or only the job
"""

import sys

import hybridray as hr

LOG = [
    ("video1", "Monday"),
    ("video1", "Tuesday"),
    ("video2", "Monday"),
    ("video2", "Tuesday"),
    ("video3", "Sunday"),
    ("video3", "Monday"),
    ("video3", "Sunday"),
]


def mapper(entry):
    yield entry["video"], 1


def combiner(video, views):
    yield video, sum(views)


def reducer(video, views):
    yield video, {"count": sum(views)}


def load(warehouse):
    warehouse.execute("CREATE DataType video_logs (video String, time Integer, day String) KEY (video, time)")
    for time, (video, day) in enumerate(LOG):
        warehouse["video_logs"].put({"video": video, "time": time, "day": day})


def main(folder):
    with hr.open(folder, create=True) as warehouse:
        load(warehouse)
        warehouse["video_logs"].map_reduce(mapper, reducer, combiner=combiner, into="video_summary")
        for video in warehouse["video_summary"]:
            print(video.id, video["count"])


if __name__ == "__main__":
    main(*sys.argv[1:])
