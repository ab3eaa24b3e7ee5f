"""Protocol buffers of other projects, without protoc and without those projects.

The library is imported on first use, so that starting a command does not pay for it.
"""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

_LENGTH_DELIMITED = 2  # the wire type of bytes, text and messages


@frozen
class Field:
    number: int
    type: str  # as a .proto file has it: "bytes", "uint64", or the name of a message
    repeated: bool = False


def make_message_class(name: str, messages: Mapping[str, Mapping[str, Field]]) -> Any:
    """The class of one of `messages`, which gives every message's fields by name. The syntax is proto2.

    The descriptors lie in a pool of their own, so they cannot clash with those that a framework registers.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for field_name, field in fields.items():
            label = "LABEL_REPEATED" if field.repeated else "LABEL_OPTIONAL"
            if field.type in messages:
                field_type = {"type": "TYPE_MESSAGE", "type_name": f".{field.type}"}
            else:
                field_type = {"type": f"TYPE_{field.type.upper()}"}
            message.field.add(name=field_name, number=field.number, label=label, **field_type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def parse(message_class: Any, data: bytes) -> Any:
    """Raises ValueError if the bytes are no protocol buffer. Fields that the class does not know pass."""
    from google.protobuf.message import DecodeError

    try:
        return message_class.FromString(data)
    except DecodeError as error:
        raise ValueError(f"a {message_class.DESCRIPTOR.name} in it cannot be parsed") from error


def has_unknown_numbers(message: Any) -> bool:
    """Whether it, or a message inside it, has a field that its class does not know and that has no length.

    A number where the class expects bytes or a message counts as such a field.
    """
    from google.protobuf.message import Message
    from google.protobuf.unknown_fields import UnknownFieldSet

    if any(field.wire_type != _LENGTH_DELIMITED for field in UnknownFieldSet(message)):
        return True
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            inner_messages = [value] if isinstance(value, Message) else value
            if any(map(has_unknown_numbers, inner_messages)):
                return True
    return False
