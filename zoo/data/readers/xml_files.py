"""The XML files of annotation tools."""

from xml.etree import ElementTree

from zoo.base import limits
from zoo.base.errors import ZooError, reason
from zoo.files.text import read_text


def parse_xml(file: str, limit: int = limits.TEXT_BYTES) -> ElementTree.Element:
    """The root, with every tag in lower case and without its namespace."""
    text = read_text(file, limit)
    if "<!ENTITY" in text:
        raise ZooError(f"{file} declares XML entities, which we do not expand. Remove its DOCTYPE.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ZooError(f"{file} is not sound XML: {reason(error)}. Correct it.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def parse_number(text: str | None, name: str, file: str) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise ZooError(f"{file}: {name} is {text or ''!r:.40}. Write a number such as 12 or 12.5.") from None
