"""The last stage: a number for each object that no earlier stage has given one."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from skysift.stream.parts import Result, Run


def number_objects(results: Iterable[Result], run: Run) -> Iterator[Result]:
    for result in results:
        found = result.found
        if "id" not in found.columns:
            found = found.with_columns(id=np.fromiter(islice(run.ids, len(found)), np.int64), seen=1)
        yield result._replace(found=found)
