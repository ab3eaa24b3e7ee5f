"""From the bytes of a program and its tensors to a ProgramModel."""

import importlib.util
import re
from collections.abc import Mapping, Sequence
from functools import partial

from zoo.backends import lookup as backends
from zoo.backends.extras import install_command
from zoo.base.arrays import Array, number_type
from zoo.base.errors import ZooError, reason
from zoo.importers.paddle import arithmetic_ops, box_ops, layer_ops, nms, resize_ops, shape_ops
from zoo.importers.paddle.dialect import Dialect, in_stream_order
from zoo.importers.paddle.fluid import FluidDialect
from zoo.importers.paddle.pir import PirDialect, is_pir
from zoo.importers.paddle.tensors import read_stream
from zoo.importers.tracing.constants import stored
from zoo.importers.tracing.foreign import ProgramModel
from zoo.importers.tracing.naming import label_of_scope
from zoo.importers.tracing.program import Interpreter, Program
from zoo.weights.foreign import FLOAT16_TOLERANCE, FLOAT32_TOLERANCE, CannotRun

CONVERTERS = (
    arithmetic_ops.CONVERTERS | shape_ops.CONVERTERS | layer_ops.CONVERTERS | resize_ops.CONVERTERS | box_ops.CONVERTERS
)

_START_BYTES = 512
_COUNTED = re.compile(r"\w+_\d+\.(?P<role>[wb]_\d+)")
_COPY_MARK = re.compile(r"(_deepcopy_\d+)+$")  # of the tensors of a layer that was copied before its export


def parse(data: bytes) -> Dialect:
    """The bytes of a .json, .pdmodel or __model__ file."""
    return PirDialect(data) if is_pir(data[:_START_BYTES]) else FluidDialect(data)


def make_model(origin: str, name: str, dialect: Dialect, params: bytes) -> ProgramModel:
    """`params` are the bytes of a .pdiparams file. Raises ValueError if they are not the program's tensors."""
    names = _name_by_scope(dialect)
    constants = {
        key: stored(array, names.get(key) or _COPY_MARK.sub("", key), dialect.stored[key].is_parameter)
        for key, array in read_stream(params, in_stream_order(dialect.stored)).items()
    }
    inputs = {key: declared.free_shape for key, declared in dialect.inputs.items()}
    program = Program(dialect.steps, inputs, tuple(dialect.outputs), constants)
    has_halves = any(tensor.dtype.endswith("float16") for tensor in dialect.stored.values())
    return ProgramModel(
        origin=origin,
        name=name,
        program=program,
        converters=CONVERTERS,
        run_program=partial(_run, dialect, program, params),
        tolerance=FLOAT16_TOLERANCE if has_halves else FLOAT32_TOLERANCE,
        find_ending=nms.find_ending,
    )


def _name_by_scope(dialect: Dialect) -> dict[str, str]:
    """Where Paddle only counted a tensor, as in conv2d_7.w_0, the scope of the first op to read it says more."""
    names: dict[str, str] = {}
    for step in dialect.steps:
        scope = label_of_scope(step.name)
        for key in step.inputs:
            if scope and key in dialect.stored and (counted := _COUNTED.fullmatch(_COPY_MARK.sub("", key))):
                names.setdefault(key, f"{scope}.{counted['role']}")
    return names


def _run(
    dialect: Dialect, program: Program, params: bytes, inputs: Mapping[str, Array], names: Sequence[str]
) -> list[Array]:
    """Paddle sees only the ops that these tensors need, and only if we know them all. So nothing else in it runs."""
    if not importlib.util.find_spec("paddle"):
        raise CannotRun(f"Paddle is not installed ({install_command('paddle')})")
    known = {**program.constants, **inputs}
    wanted = [name for name in dict.fromkeys(names) if name not in known]
    if wanted:
        steps = program.steps_for(wanted)
        Interpreter(program, CONVERTERS).check_known(steps)
        read = {name for step in steps for name in step.inputs}
        fed = {name: x.astype(number_type(dialect.inputs[name].dtype)) for name, x in inputs.items() if name in read}
        try:
            runtime = backends.import_optional("zoo.paddle.original", "paddle", "running a Paddle program")
            arrays = runtime.run_once(dialect.cut(steps, list(fed), wanted), dialect.suffix, params, fed)
        except ZooError as error:
            raise CannotRun(str(error)) from error
        except Exception as error:  # its errors share no class
            raise CannotRun(f"Paddle cannot run it: {reason(error)}") from error
        known |= dict(zip(wanted, arrays, strict=True))
    return [known[name] for name in names]
