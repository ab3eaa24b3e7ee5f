"""Each case of each op against ONNX Runtime, with its operands in each form and at each kind of batch."""

import math
from functools import cache
from itertools import product

import numpy as np
import onnx
import pytest

from tests.importers.onnx.cases import CASES, Operand
from tests.importers.onnx.models import NEWEST_OPSET, Net, assert_agrees, lift, normal
from tests.old_packages import HAS_OLD_RUNTIME
from zoo import ZooError
from zoo.importers.onnx.files import CONVERTERS

FORMS = ("map", "nhwc", "plain", "constant")
BATCHES = (1, 2, "free")
SETTINGS = list(product(BATCHES, FORMS))
_LAST_EXPERIMENTAL_OPSET = 9


@cache
def schemas(op):
    """By the first opset of each definition."""
    history = [s for s in onnx.defs.get_all_schemas_with_history() if (s.domain, s.name) == ("", op)]
    in_order = sorted(history, key=lambda schema: schema.since_version)
    return {max(schema.since_version, 7): schema for schema in in_order if schema.since_version <= NEWEST_OPSET}


def schema_at(op, opset):
    return next((schema for since, schema in reversed(schemas(op).items()) if since <= opset), None)


def opsets_of(case):
    if not schemas(case.op):
        return [] if onnx.defs.has(case.op) else [_LAST_EXPERIMENTAL_OPSET]
    since = max([case.since, *(x.since for x in case.inputs if isinstance(x, Operand))])
    opsets = []
    for opset in sorted({since, *schemas(case.op)}):
        schema = schema_at(case.op, opset)
        known = {*schema.attributes, *(each.name for each in schema.inputs)} if schema else None
        if known and since <= opset <= min(case.until, NEWEST_OPSET) and known.issuperset(case.keywords):
            opsets.append(opset)
    return opsets


def is_beyond_the_old_runtime(case):
    """It lacks the op or the option, or else it miscounts a padded window."""
    stated = {(case.op, keyword) for keyword in case.keywords}
    return (
        not opsets_of(case)
        or case.op in ("Einsum", "LpNormalization")
        or "noop_with_empty_axes" in case.keywords
        or bool(stated & {("AveragePool", "count_include_pad"), ("Resize", "axes")})
    )


RUNNABLE = [case for case in CASES if not (HAS_OLD_RUNTIME and is_beyond_the_old_runtime(case))]
OPS = sorted({case.op for case in RUNNABLE})


def make_operand(net, shape, form, index, picture_shape):
    """The picture is a map, or is seen as NHWC. Other operands are picked from its numbers."""
    if form == "constant":
        return net.name(normal(1, *shape, seed=index))
    x = net.Neg("x")  # a graph needs one layer
    x = net.Transpose(x, perm=[0, 2, 3, 1]) if form == "nhwc" else x
    if index == 0 and form != "plain":
        return x if len(shape) == 3 else net.Reshape(x, [0, *shape])
    places = np.random.default_rng(index).permutation(max(math.prod(shape), math.prod(picture_shape)))
    picked = net.Gather(net.Flatten(x), places[: math.prod(shape)] % math.prod(picture_shape), axis=1)
    if len(shape) != 3 or form == "plain":
        return net.Reshape(picked, [0, *shape])
    stored = shape if form == "map" else (shape[2], *shape[:2])
    as_map = net.MaxPool(net.Reshape(picked, [0, *stored]), kernel_shape=[1, 1])
    return as_map if form == "map" else net.Transpose(as_map, perm=[0, 2, 3, 1])


def build(case, opset, batch, form, folder):
    shapes = [x.shape for x in case.inputs if isinstance(x, Operand)] or [(3, 5, 6)]
    shape = shapes[0] if len(shapes[0]) == 3 else (shapes[0][0], 1, math.prod(shapes[0][1:]))
    net = Net((batch, *((shape[2], *shape[:2]) if form == "nhwc" else shape)), opset)
    inputs, index = [], 0
    for x in case.inputs:
        if isinstance(x, Operand):
            x = x.then(net, make_operand(net, x.shape, form, index, shape))
            index += 1
        inputs.append(x)
    attributes = dict(case.keywords)
    schema = schema_at(case.op, opset)
    for place, formal in enumerate(schema.inputs if schema else ()):
        if formal.name in attributes:
            inputs += [None] * (place - len(inputs)) + [attributes.pop(formal.name)]
    y = net.add(case.op, *inputs, outputs=case.outputs, **attributes)
    y = case.then(net, y) if case.then else y
    net.Identity("x")  # so that something reads the picture
    return net.save(folder, *([y] if case.outputs == 1 else y))


def check(case, opset, batch, form, folder):
    if case.refusal:
        with pytest.raises(ZooError, match=case.refusal):
            lift(build(case, opset, 1, "map", folder))
    elif case.batch == "mixed" and batch == 2 and form != "constant":
        with pytest.raises(ZooError, match="across the examples"):
            lift(build(case, opset, batch, form, folder))
    else:
        assert_agrees(build(case, opset, batch if case.batch == "apart" else 1, form, folder))


def check_all(runs, folder):
    failures = []
    for case, opset, (batch, form) in runs:
        try:
            check(case, opset, batch, form, folder)
        except (Exception, pytest.fail.Exception) as error:
            shapes = [getattr(x, "shape", x) for x in case.inputs]
            message = repr(error).replace(str(folder), "")
            failures.append(f"{case.op}-{opset} {shapes} {case.keywords} batch={batch} {form}: {message:.400}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("op", OPS)
def test_an_op_agrees_with_onnx_runtime(op, tmp_path):
    """Each case runs once, and the first at every opset. The opsets and the settings take turns."""
    runs = []
    for index, case in enumerate(RUNNABLE):
        if case.op == op:
            opsets = opsets_of(case)
            for opset in [opsets[index % len(opsets)]] if runs else opsets:
                runs.append((case, opset, SETTINGS[(5 * len(runs) + OPS.index(op)) % len(SETTINGS)]))
    check_all(runs, tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", OPS)
def test_an_op_agrees_at_every_opset_and_in_every_setting(op, tmp_path):
    runs = []
    for case in (case for case in RUNNABLE if case.op == op):
        opsets = opsets_of(case)
        turns = range(len(opsets) if case.refusal else max(len(opsets), len(SETTINGS)))
        runs += [(case, opsets[turn % len(opsets)], SETTINGS[turn % len(SETTINGS)]) for turn in turns]
    check_all(runs, tmp_path)


def test_every_case_has_an_opset_to_run_at():
    assert [case for case in RUNNABLE if not opsets_of(case)] == []


def test_every_converter_has_a_case():
    assert {case.op for case in CASES if not case.refusal} == set(CONVERTERS)


@pytest.mark.parametrize("op", OPS)
def test_every_attribute_has_a_case(op):
    tried = {keyword for case in CASES if case.op == op for keyword in case.keywords}
    defined = {name for schema in schemas(op).values() for name in schema.attributes}
    never_read = {"activation_alpha", "activation_beta", "left_window_size", "right_window_size"}
    assert defined - never_read <= tried
