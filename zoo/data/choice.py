"""Choosing the reader that explains a source best."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NoReturn

from attrs import evolve

from zoo.base.errors import ZooError, unknown
from zoo.base.notes import Notes
from zoo.data.comparison import Difference, Pictures, find_difference, labelled_pictures
from zoo.data.evidence import DataKind, Evidence, Reader, Reading, Source, Strength, reading
from zoo.data.kinds import MASKS
from zoo.data.leftovers import describe_unread, note_system_files, note_unread
from zoo.data.options import BY_EVIDENCE
from zoo.data.split_names import WHOLE

_FOR_A_SEGMENTER = "It looks like segmentation data, which is for a segmenter such as unet_resnet18."


class Candidate(Reading):
    """One reader's reading of a source. `place` is the reader's, among its kind's."""

    def __init__(self, source: Source, kind: DataKind, place: int, evidence: Evidence, notes: Notes) -> None:
        super().__init__(kind.readers[place].name, evidence.read, notes)
        self._source = source
        self._kind = kind
        self.place = place
        self.evidence = evidence

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with reading(self._source.path), self.notes.collecting():
            yield

    @cached_property
    def pictures(self) -> Pictures:
        return labelled_pictures({split: self.dataset(split) for split in self.splits}, self._kind)


def find_candidates(source: Source, kind: DataKind) -> list[Candidate]:
    """The strongest first."""
    candidates = []
    for place, reader in enumerate(kind.readers):
        notes = Notes()
        if source.options.reader is None or source.options.reader.lower() == reader.name:
            with reading(source.path), notes.collecting():
                evidence = _ask(reader, source)
            if evidence:
                candidates.append(Candidate(source, kind, place, evidence, notes))
    return sorted(candidates, key=lambda candidate: -candidate.evidence.strength)


def _ask(reader: Reader, source: Source) -> Evidence | None:
    """A reader that refuses the source has taken it for its own. The refusal counts only if it is the one to read."""
    try:
        return reader.find(source)
    except ZooError as error:
        refusal = error

    def refuse() -> NoReturn:
        raise refusal

    return Evidence(Strength.STATED, refuse)


def choose(source: Source, kind: DataKind) -> Candidate:
    """Raises ZooError if no reader explains the source, or two that are as likely disagree."""
    _check_options(source, kind)
    candidates = find_candidates(source, kind)
    try:
        if not candidates or not candidates[0].splits:
            _refuse_as_unknown(source, kind)
    except ZooError as error:
        least = max([Strength.LIKELY, *(candidate.evidence.strength for candidate in candidates)])
        if not kind.has_masks and _holds_masks(source, least):
            raise ZooError(f"{error} {_FOR_A_SEGMENTER}") from None
        raise
    best, *rivals = candidates
    remarks = []
    if not (kind.has_masks or kind.has_boxes) and _holds_masks(source, best.evidence.strength):
        remarks.append(f"{source.path} is read as {best.name}, without masks. {_FOR_A_SEGMENTER}")
    for rival in rivals:
        best, remark = _settle(best, rival, source)
        remarks += [remark] if remark else []
    with best.at_work():
        for remark in remarks:
            best.notes.add(remark)
        note_system_files(source)
        if source.options.reader is None:
            note_unread(source, best.name, [file for candidate in candidates for file in candidate.evidence.files])
    return best


def _holds_masks(source: Source, least: Strength) -> bool:
    candidates = find_candidates(evolve(source, options=BY_EVIDENCE), MASKS)
    return bool(candidates) and candidates[0].evidence.strength >= least


def _check_options(source: Source, kind: DataKind) -> None:
    names = dict.fromkeys(reader.name for reader in kind.readers)
    options = source.options
    if options.reader is not None and options.reader.lower() not in names:
        raise unknown("reader for this task", options.reader, names)
    if options.boxes is not None and not kind.has_boxes:
        raise ZooError("boxes does nothing for a task without boxes. Leave it out.")
    kind.check_ignore(options)


def _refuse_as_unknown(source: Source, kind: DataKind) -> NoReturn:
    if source.options.reader is not None:
        raise ZooError(f"{source.path} is not in the layout {source.options.reader}. Leave out --reader.")
    with reading(source.path):
        raise ZooError(f"{source.path} holds no {kind.wanted}.{describe_unread(source)}")


def _settle(best: Candidate, rival: Candidate, source: Source) -> tuple[Candidate, str | None]:
    """The better of the two, and what to tell the user about the other. `best` is at least as strong."""
    if rival.evidence.strength == Strength.WEAK and not rival.evidence.files:
        return best, None
    try:
        if not rival.splits:
            return best, None
        rival_pictures = rival.pictures
    except ZooError as error:
        return best, f"{source.path} is read as {best.name}. With --reader {rival.name} it would be refused: {error}"
    if not best.pictures or not rival_pictures:  # its pictures are no files, or none has a label
        return best, _remark(source, best, rival, "which is not read")

    are_peers = best.evidence.strength == rival.evidence.strength
    difference = find_difference(best.pictures, rival_pictures) or _compare_coverage(best.pictures, rival_pictures)
    if difference and (are_peers or (difference.contradicts and rival.evidence.strength > Strength.WEAK)):
        raise ZooError(
            f"{source.path} can be read as {best.name} or as {rival.name}, and they disagree: {difference.text}. "
            f"Choose with --reader {best.name} or --reader {rival.name}."
        )
    if difference:
        return best, _remark(source, best, rival, f"which differs: {difference.text}")

    are_equal = best.pictures.keys() == rival_pictures.keys()
    winner, loser = sorted((best, rival), key=_merit, reverse=True) if are_peers or are_equal else (best, rival)
    if are_equal:
        return winner, None
    return winner, _remark(
        source, winner, loser, f"with {len(loser.pictures)} labelled images for {len(winner.pictures)}"
    )


def _compare_coverage(first: Pictures, second: Pictures) -> Difference | None:
    only_first = first.keys() - second.keys()
    only_second = second.keys() - first.keys()
    if only_first and only_second:
        return Difference(f"only one labels {min(only_first)}, and only the other {min(only_second)}", False)
    return None


def _merit(candidate: Candidate) -> tuple[bool, int, int, int]:
    stated_splits = candidate.splits.keys() - {WHOLE}
    can_train = not candidate.splits.keys().isdisjoint({"train", WHOLE})
    return can_train, len(stated_splits), len(candidate.pictures), -candidate.place


def _remark(source: Source, winner: Candidate, loser: Candidate, how: str) -> str:
    return (
        f"{source.path} is read as {winner.name}. It also has the layout {loser.name}, {how}. "
        f"For that one, give --reader {loser.name}."
    )
