"""Embeddings as NumPy's .npz: the paths under `images`, and a row for each under `embeddings`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from zoo.files.paths import atomic
from zoo.inference.result import Result
from zoo.inference.writers.job import Add, Job


@contextmanager
def of_predictions(job: Job) -> Iterator[Add]:
    """The rows wait in a file, so that memory does not grow with them. Neither array needs a pickle."""
    images: list[str] = []
    with atomic(job.path) as partial, tempfile.TemporaryFile(dir=partial.parent) as rows:

        def add(image: str, result: Result) -> None:
            assert result.embedding is not None
            images.append(image)
            rows.write(result.embedding.tobytes())

        yield add
        rows.flush()
        embeddings = np.memmap(rows, np.float32, "r").reshape(len(images), -1)
        with partial.open("wb") as file:  # NumPy would add its suffix to a name in capitals
            np.savez(file, images=np.array(images, np.str_), embeddings=embeddings)
