"""How often each word occurs in a collection's text files.

hybridray run archive books examples/word_count.py
"""

import io
import re

from hybridray.mapreduce import count

WORD = re.compile(r"\w+(?:['\u2019]\w+)*")


def mapper(file):
    if not (file["mime"] or "").startswith("text/"):
        count("files that are not text")
        return
    with io.TextIOWrapper(file["data"].open(), "utf-8", "replace") as lines:
        for line in lines:
            for word in WORD.findall(line.casefold()):
                yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


combiner = reducer
