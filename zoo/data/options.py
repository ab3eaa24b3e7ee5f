"""What the user can say about how a data set is to be read."""

from attrs import field, frozen

from zoo.base.schema import within

MAX_BAD_RECORDS = 5  # that a split may skip, unless the user says otherwise


@frozen(kw_only=True)
class ReadOptions:
    """`reader` chooses among layouts, and `boxes` among the ways to read a box. None leaves it to the evidence."""

    reader: str | None = None
    boxes: str | None = None
    max_bad_records: int = field(default=MAX_BAD_RECORDS, validator=within(0))


BY_EVIDENCE = ReadOptions()
