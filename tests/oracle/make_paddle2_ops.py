"""Writes paddle2_ops.zip: the cases of tests/importers/test_paddle_ops.py, as Paddle 2 saves them.

Run it from the repository's root, with paddlepaddle 2.6.2: python -m tests.oracle.make_paddle2_ops
"""

import shutil
import tempfile
from pathlib import Path

from paddle.base.proto import framework_pb2

from tests.importers.paddle_programs import save
from tests.importers.test_paddle_ops import CASES

with tempfile.TemporaryDirectory() as folder:
    path = save(Path(folder) / "model", CASES.values()) / "model.pdmodel"
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for op in program.blocks[0].ops:
        for attribute in op.attrs:
            if attribute.name == "op_callstack":  # which holds this machine's paths
                del attribute.strings[:]
    path.write_bytes(program.SerializeToString())
    shutil.make_archive(str(Path(__file__).with_name("paddle2_ops")), "zip", folder)
