"""Deciding which class each value of a data set's masks stands for."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from attrs import evolve, frozen

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data import masks
from zoo.data.masks import IGNORED, PixelCounts
from zoo.data.segmentation import census
from zoo.data.segmentation.census import BLANKS, LARGEST_USUAL_ID, Census, are_levels
from zoo.data.segmentation.class_table import BACKGROUND, ClassTable, is_void
from zoo.data.segmentation.values import (
    BLACK,
    FIRST_COLOUR,
    WHITE,
    StoredMask,
    Survey,
    find_runs,
    name_colour,
    pack_colours,
)

_UNKNOWN = -1
_MID_GREY = 128
_MOST_STRAY = 0.1  # of a mask's pixels
_FEWEST_TO_COMPARE = 4  # among fewer masks, no value is rare

Names = dict[int, str]  # by id


@frozen(eq=False, kw_only=True)
class Coding:
    """`indices` has the class index of each of the rising `values`. `stated_in` names the table of classes."""

    classes: tuple[str, ...]
    is_by_index: bool
    values: Array
    indices: Array
    stated_in: str | None
    reads_colours: bool  # of a palette, and not its indices
    is_coloured: bool
    rounds_greys: bool  # to black and white
    ignores_strays: bool  # which are values of no class

    def apply(self, mask: StoredMask) -> Array:
        runs = find_runs(mask.pixels)
        indices = self._look_up(runs.values, mask.palette)
        indices[indices == _UNKNOWN] = IGNORED
        return np.repeat(indices.astype(np.uint8), runs.lengths).reshape(mask.pixels.shape)

    def count(self, surveys: Sequence[Survey]) -> PixelCounts:
        ignored = len(self.classes)  # the last column
        counts = np.zeros((len(surveys), ignored + 1), np.int32)
        for row, survey in zip(counts, surveys, strict=True):
            indices = self._look_up(survey.values, survey.palette)
            np.add.at(row, np.where(np.isin(indices, (_UNKNOWN, IGNORED)), ignored, indices), survey.counts)
        return PixelCounts(np.array([*range(ignored), IGNORED], np.uint8), counts)

    def find_fault(self, survey: Survey) -> str | None:
        """Why the mask cannot be used, with the remedy. A few stray pixels only get a note."""
        if survey.is_lossy and not self.rounds_greys and survey.values.any():
            return describe_lossy(survey.name)
        is_stray = self._look_up(survey.values, survey.palette) == _UNKNOWN
        if not is_stray.any():
            return None
        values = (survey.in_colours() if self.reads_colours else survey).values
        commonest = int(values[np.argmax(survey.counts * is_stray)])
        is_colour = self.is_coloured or commonest >= FIRST_COLOUR
        what = f"the colour {name_colour(commonest)}" if is_colour else f"the value {commonest}"
        whose = f"no class of {self.stated_in}" if self.stated_in else "no class of the other masks"
        strays = survey.counts[is_stray].sum()
        if self.ignores_strays and strays <= _MOST_STRAY * survey.counts.sum():
            note(
                f"{survey.name}: {strays} pixels are ignored, such as those with {what}, which is {whose}.",
                "masks have pixels of no class",
            )
            return None
        remedies = ["Correct the mask"]
        if self.stated_in:
            remedies.append("list every class, the background too")
        if not is_colour:
            remedies.append(_how_to_ignore(commonest))
        return f"{survey.name} has {what}, which is {whose}. {', or '.join(remedies)}."

    def _look_up(self, values: Array, palette: Array | None) -> Array:
        if self.reads_colours and palette is not None:
            values = palette[values]
        if self.rounds_greys:
            values = _round_greys(values)
        places = np.searchsorted(self.values, values).clip(max=len(self.values) - 1)
        indices = np.where(self.values[places] == values, self.indices[places], _UNKNOWN)
        return np.where(values < 0, IGNORED, indices)


def decide_coding(origin: str, surveys: Sequence[Survey], table: ClassTable | None, ignore: int | None) -> Coding:
    """From the masks of all the splits, since one may lack a class."""
    reads_colours = _means_colours(origin, surveys, table)
    if reads_colours:
        surveys = [survey.in_colours() for survey in surveys]
    rounds_greys = (table is None or len(table.names) <= 2) and census.have_soft_edges(surveys)
    if rounds_greys:
        note(f"{origin}: its masks are JPEGs or have soft edges, so they are thresholded at {_MID_GREY}.")
        surveys = [evolve(survey, values=_round_greys(survey.values)) for survey in surveys]
    else:
        surveys = [survey for survey in surveys if not survey.is_lossy]
    whole = Census.of(surveys)
    held = [value for value in whole.without_blends() if value >= 0]
    has_blends = len(held) < len(whole.values[whole.values >= 0])

    colours: dict[int, int] = {}
    if census.are_coloured(surveys) or (table and held and table.colours.keys() >= set(held)):
        colours, table = _number_colours(origin, held, table)
        ids = sorted({colours[value] for value in held if value in colours})
    else:
        ids = [value for value in held if value < FIRST_COLOUR]
    names = _fit_table(table, ids, ignore) if table else _name_by_value(ids, surveys, ignore)
    classes, indices = _number_classes(origin, names, ignore)
    if not (table and table.is_exact):
        _note_doubts(origin, surveys, ids, indices, ignore)
    if table:
        _note_void_classes(table.origin, {each: names[each] for each in ids if each in names and each != ignore})
    elif not colours:
        _note_odd_value(surveys, whole, [each for each in ids if indices.get(each, IGNORED) != IGNORED], ignore)
    if ignore is not None and ignore not in ids:
        note(f"no mask of {origin} holds {ignore}, the value to ignore.")

    if colours:
        indices = {colour: indices.get(each, _UNKNOWN) for colour, each in colours.items()}
    return Coding(
        classes=classes,
        is_by_index=all(name.isdecimal() or name.startswith("#") for name in classes),
        values=np.array(sorted(indices)),
        indices=np.array([indices[value] for value in sorted(indices)]),
        stated_in=table.origin if table else None,
        reads_colours=reads_colours,
        is_coloured=bool(colours),
        rounds_greys=rounds_greys,
        ignores_strays=bool(colours) or has_blends,
    )


def describe_lossy(name: str) -> str:
    return (
        f"{name} is a JPEG, whose compression changes class ids and colours. Export the masks again as PNG from the "
        "tool that made them."
    )


def _round_greys(values: Array) -> Array:
    return np.where(values >= _MID_GREY, WHITE, BLACK)


def _how_to_ignore(value: int) -> str:
    return f"give --ignore {value} (in a recipe, ignore={value}) if it marks pixels without a class"


def _means_colours(origin: str, surveys: Sequence[Survey], table: ClassTable | None) -> bool:
    """A palette's indices count, unless the table has all its colours, or the files do not agree on them."""
    with_palettes = [survey for survey in surveys if survey.palette is not None]
    if not with_palettes:
        return False
    if table and table.colours:
        colours = [survey.in_colours().values.tolist() for survey in with_palettes]
        if all(len(set(each)) == len(each) and table.colours.keys() >= set(each) for each in colours):
            return True
    if not census.have_unlike_palettes(surveys):
        return False
    if any(survey.in_colours().values.max() >= FIRST_COLOUR for survey in with_palettes):
        note(f"{origin}: the palettes of its masks differ, so their colours are read, and not their indices.")
    return True


def _number_colours(origin: str, held: list[int], table: ClassTable | None) -> tuple[dict[int, int], ClassTable | None]:
    """The id of each colour, and the table that names those ids."""
    if table and table.colours:
        if BLACK in held and BLACK not in table.colours and not table.has_background:
            table = _add_background(table)
        return table.colours, evolve(table, states_ids=True)
    vocs = {colour: index for index, colour in enumerate(pack_colours(masks.palette()).tolist())}
    usual_ids = {*range(max(LARGEST_USUAL_ID, 2 * len(held))), *(table.names if table else ()), IGNORED}
    if all(vocs.get(colour) in usual_ids for colour in held):
        return {colour: vocs[colour] for colour in held}, table
    colours = {colour: index for index, colour in enumerate(held)}
    if table and len(table.names) <= len(held) == 2 and BLACK in held:
        return colours, table
    note(
        f"{origin}: no table gives the masks' colours, so each is a class that is named after it. To name them, add "
        "class_dict.csv with the columns name, r, g and b."
    )
    return colours, ClassTable(origin, dict(enumerate(map(name_colour, held))), states_ids=True)


def _add_background(table: ClassTable) -> ClassTable:
    """Tools paint on black, and list only the colours that they paint with."""
    if table.states_ids and 0 in table.names:
        return table
    note(f"{table.origin} lacks black, so that is the class 0, {BACKGROUND}. Or {_how_to_ignore(0)}.")
    shift = 0 if table.states_ids else 1
    names = {0: BACKGROUND} | {each + shift: name for each, name in table.names.items()}
    colours = {BLACK: 0} | {colour: each + shift for colour, each in table.colours.items()}
    return evolve(table, names=names, colours=colours)


def _name_by_value(ids: list[int], surveys: Sequence[Survey], ignore: int | None) -> Names:
    if are_levels(ids, ignore):
        values: Collection[int] = ids if len(ids) > 1 else [BLACK, *ids]
    elif ignore != WHITE and _are_mostly_black_and_white(surveys):
        values = [BLACK, WHITE]
    else:
        values = range(max(set(ids) - {ignore, *BLANKS}, default=0) + 1)
    return {value: str(value) for value in values}


def _are_mostly_black_and_white(surveys: Sequence[Survey]) -> bool:
    verdicts = [census.is_black_and_white(survey) for survey in surveys if survey.values.any()]
    return verdicts.count(True) > verdicts.count(False)


def _fit_table(table: ClassTable, ids: list[int], ignore: int | None) -> Names:
    """Lists of names often leave out the background, and do not say which grey level each class has."""
    names = table.names
    if table.is_exact:
        return names
    listed = [names[each] for each in sorted(names)]
    if are_levels(ids, ignore) and not names.keys() >= set(ids) - {ignore}:
        for levels in (ids, [each for each in ids if each != ignore]):
            if len(levels) == len(listed):
                return dict(zip(levels, listed, strict=True))
            if len(levels) == len(listed) + 1 and levels[0] == BLACK and not table.has_background:
                return dict(zip(levels, [BACKGROUND, *listed], strict=True))
    if table.states_ids:
        return {0: BACKGROUND} | names if 0 in ids and not table.has_background else names
    is_one_over = max(set(ids) - {ignore, *BLANKS}, default=0) == len(listed)
    if is_one_over and not table.has_background and (len(listed) == 1 or 0 not in ids or ignore == 0):
        note(f"{table.origin}: the masks run to {len(listed)}, so its names are taken to count from 1.")
        return dict(enumerate([BACKGROUND, *listed]))
    return names


def _number_classes(origin: str, names: Names, ignore: int | None) -> tuple[tuple[str, ...], dict[int, int]]:
    """The classes, and the index of each id. Ids that can be indices stay as they are."""
    ids = [each for each in sorted(names) if not (each in BLANKS and is_void(names[each]))]
    counted = [each for each in ids if each != ignore]
    if not counted:
        raise ZooError(f"{origin} has no class besides the ignored value. Check its masks, or ignore another value.")
    keeps_ids = counted[-1] < limits.MASK_CLASSES and not are_levels(ids, ignore)
    in_order = list(range(counted[-1] + 1)) if keeps_ids else counted
    if len(in_order) > limits.MASK_CLASSES:
        raise ZooError(
            f"{origin} has {len(in_order)} classes, and the limit is {limits.MASK_CLASSES}. Give masks with a value "
            "for each class, and not for each object; or merge some classes."
        )
    places = {each: index for index, each in enumerate(in_order)}
    indices = dict.fromkeys(BLANKS if ignore is None else (*BLANKS, ignore), IGNORED)
    indices |= {each: places[each] for each in counted}
    return _tell_apart({each: names.get(each, str(each)) for each in in_order}), indices


def _tell_apart(names: Names) -> tuple[str, ...]:
    uses = Counter(names.values())
    return tuple(name if uses[name] == 1 else f"{name} ({each})" for each, name in names.items())


def _note_doubts(
    origin: str, surveys: Sequence[Survey], ids: list[int], indices: dict[int, int], ignore: int | None
) -> None:
    if len(ids) == 1:
        note(f"{origin}: all pixels of all masks have one value, so nothing can be learnt. Check the masks.")
    white_ones = [survey.name for survey in surveys if survey.palette is None and census.is_black_and_white(survey)]
    if white_ones and indices[WHITE] == IGNORED and ignore != WHITE and WHITE in ids:
        note(
            f"{origin}: {len(white_ones)} masks hold only 0 and {WHITE}, which is ignored: {abridge(white_ones, 3)}. "
            "If it marks a class there, give it that class's id."
        )


def _note_void_classes(origin: str, names: Names) -> None:
    for each, name in names.items():
        if is_void(name) and each not in BLANKS:
            note(f"{origin}: {name!r} is read as a class. Instead, {_how_to_ignore(each)}.")


def _note_odd_value(surveys: Sequence[Survey], whole: Census, ids: list[int], ignore: int | None) -> None:
    """Where nothing names the classes, a wrong value would become one."""
    if len(ids) < 3:
        return
    if are_levels(ids, None) and len(surveys) >= _FEWEST_TO_COMPARE:
        odd = [each for each in whole.values[whole.masks == 1].tolist() if each in ids]
    else:
        gaps = set(range(ids[0], ids[-1])) - {*ids, ignore}
        odd = ids[-1:] if gaps and min(gaps) > ids[-2] else []
    for value in odd:
        holders = [survey.name for survey in surveys if value in survey.values]
        note(
            f"the value {value} is unlike the others, and is read as a class. It is in {abridge(holders, 2)}. "
            f"Correct it, or {_how_to_ignore(value)}.",
            "values are rare",
        )
