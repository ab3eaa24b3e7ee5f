"""What make_libraries.py recorded."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


@cache
def records(library):
    everything = json.loads(gzip.decompress((HERE / "libraries.json.gz").read_bytes()))
    return {key.partition(" ")[2]: value for key, value in everything.items() if key.startswith(f"{library} ")}


@cache
def outputs():
    return dict(np.load(HERE / "libraries.npz"))
