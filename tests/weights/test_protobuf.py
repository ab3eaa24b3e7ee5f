"""The protocol buffers that we read and write, against bytes written out from the wire format."""

import tarfile

import numpy as np
import pytest

from tests.support import python
from zoo.data.readers.tfrecord_container import byte_features
from zoo.weights.formats import paddle_v2
from zoo.weights.matching.grouping import Layer


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def example(**features):
    return field(1, b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in features.items()))


def test_only_features_of_one_byte_string_are_read():
    one, two = field(1, field(1, b"\xff")), field(1, field(1, b"a") + field(1, b"b"))
    integers = field(3, b"\x08\x07")
    assert byte_features(example(one=one, two=two, integers=integers)) == {"one": b"\xff"}


@pytest.mark.parametrize("record", [b"text", b"\x0a\x05ab", b"\x08\x01", example(image=b"\x08\x01")])
def test_what_is_no_example_is_refused(record):
    with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
        byte_features(record)


def test_a_v2_config_has_its_dims_unpacked_as_paddle_wrote_them(tmp_path):
    paddle_v2.write(tmp_path / "a.tar", [Layer("fc", "dense", {"weight": np.zeros((2, 200), np.float32)})])
    with tarfile.open(tmp_path / "a.tar") as archive:
        assert archive.extractfile("fc.w0.protobuf").read() == b"\x0a\x05fc.w0\x10\x90\x03\x48\xc8\x01\x48\x02"


def test_starting_a_command_does_not_import_protobuf():
    code = """import sys, zoo.cli.main, zoo.loading.formats, zoo.data.readers.tfrecord
print("google.protobuf" in sys.modules)"""
    assert python("-c", code).stdout.strip() == "False"
