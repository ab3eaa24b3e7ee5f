"""Find the near duplicates in a folder, or the pictures in it that are most like a given one.

python examples/similar_pictures.py photos/ --backend paddle
python examples/similar_pictures.py photos/ --like photo.jpg --backend paddle
"""

import argparse
import sys

import numpy as np

import zoo

ROWS_AT_ONCE = 256  # all pairs of a large folder would not fit in memory


def embed(predictor: zoo.Predictor, pictures: str) -> tuple[list[str], np.ndarray]:
    """The paths, and a vector of length 1 for each, so that a dot product is a cosine."""
    paths, vectors = [], []
    for result in predictor.stream(pictures, skip_unreadable=True):
        if result.error:
            print("skipped:", result.error, file=sys.stderr)
        else:
            paths.append(result.image)
            vectors.append(result.embedding / np.linalg.norm(result.embedding))
    if not paths:
        sys.exit(f"{pictures} has no picture that can be read.")
    return paths, np.stack(vectors)


def find_close_pairs(vectors: np.ndarray, least_cosine: float) -> list[tuple[float, int, int]]:
    """The closest come first."""
    pairs = []
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        cosines = vectors[start : start + ROWS_AT_ONCE] @ vectors.T
        for row, other in np.argwhere(cosines >= least_cosine):
            if start + row < other:
                pairs.append((cosines[row, other], start + row, other))
    return sorted(pairs, reverse=True)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder")
parser.add_argument("--like", metavar="PICTURE", help="list the pictures that are most like this one")
parser.add_argument("--top-k", type=int, default=5, help="how many of those")
parser.add_argument("--threshold", type=float, default=0.95, help="the least cosine of near duplicates")
parser.add_argument("--model", default="dinov2_small", help="a name or a file; a classifier loses its head")
parser.add_argument("--backend", help="tf or paddle")
arguments = parser.parse_args()

predictor = zoo.Predictor(arguments.model, backend=arguments.backend, task="embedding")
paths, vectors = embed(predictor, arguments.folder)
if arguments.like:
    _, queries = embed(predictor, arguments.like)
    cosines = vectors @ queries[0]
    for index in np.argsort(-cosines)[: arguments.top_k]:
        print(f"{cosines[index]:.3f}  {paths[index]}")
else:
    pairs = find_close_pairs(vectors, arguments.threshold)
    print(f"pairs of near duplicates among {len(paths)} pictures: {len(pairs)}")
    for cosine, first, second in pairs:
        print(f"{cosine:.3f}  {paths[first]}  {paths[second]}")
