"""The values of all the masks of a data set together, and what their look says about them."""

from collections.abc import Collection, Sequence

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.data.segmentation.values import BLACK, FIRST_COLOUR, WHITE, Survey

BLANKS = (2**8 - 1, 2**16 - 1)  # the usual marks for pixels without a class
LARGEST_USUAL_ID = 32  # a larger value may as well be a grey level
_LEAST_LEVEL_GAP = 4
_JPEG_NOISE = 8  # in grey levels
_MOST_SOLID_EDGE = 0.25  # of the pixels of a value that is only found on edges
_MOST_EDGE_PIXELS = 0.25  # of all
_MOST_SOLID_NOISE = 0.03  # of all solid pixels
_FEWEST_BLENDS = 8


@frozen(eq=False)
class Census:
    """For each of the `values`, in rising order: its pixels, the solid ones, and the masks that have it."""

    values: Array
    counts: Array
    solid: Array
    masks: Array

    @classmethod
    def of(cls, surveys: Sequence[Survey]) -> "Census":
        def join(arrays: list[Array]) -> Array:
            return np.concatenate([np.zeros(0, np.int64), *arrays])

        values, places = np.unique(join([survey.values for survey in surveys]), return_inverse=True)
        counts = np.bincount(places, join([survey.counts for survey in surveys]))
        solid = np.bincount(places, join([survey.solid for survey in surveys]))
        return cls(values, counts, solid, np.bincount(places))

    def without_blends(self) -> list[int]:
        """The values, less those that smoothing left on the edges between colours or grey levels."""
        is_blend = (self.solid < _MOST_SOLID_EDGE * self.counts) & (self.values > BLACK)
        are_many = int(is_blend.sum()) >= max(_FEWEST_BLENDS, len(is_blend) / 2)
        are_thin = self.counts[is_blend].sum() < _MOST_EDGE_PIXELS * self.counts.sum()
        is_blended = are_many and are_thin and self.values[is_blend].max() > LARGEST_USUAL_ID
        values: list[int] = (self.values[~is_blend] if is_blended else self.values).tolist()
        return values


def are_levels(values: Collection[int], ignore: int | None) -> bool:
    """Whether they are grey levels chosen to be seen, such as 0, 128 and 255, and not the classes' indices."""
    plain = sorted(set(values) - {ignore, *BLANKS})
    if not any(plain):
        return any(blank in values and blank != ignore for blank in BLANKS)
    are_far_apart = plain[-1] > LARGEST_USUAL_ID and bool((np.diff(plain) >= _LEAST_LEVEL_GAP).all())
    return are_far_apart or plain[-1] > WHITE


def is_black_and_white(survey: Survey) -> bool:
    return survey.values.max() == WHITE and set(survey.values.tolist()) <= {BLACK, WHITE}


def have_soft_edges(surveys: Sequence[Survey]) -> bool:
    """Whether they are black and white, with greys that only smoothing or JPEG made."""
    census = Census.of(surveys)
    if not len(census.values) or not WHITE - LARGEST_USUAL_ID < census.values[-1] <= WHITE:
        return False
    grey = solid_grey = solid_ids = 0
    for survey in surveys:
        noise = _JPEG_NOISE if survey.is_lossy else 0
        is_grey = (survey.values > BLACK + noise) & (survey.values < WHITE - noise)
        grey += int(survey.counts[is_grey].sum())
        solid_grey += int(survey.solid[is_grey].sum())
        dark = survey.solid[survey.values <= BLACK + noise]
        solid_ids += int(dark.sum() - dark.max(initial=0))  # besides the background
    if solid_grey > _MOST_SOLID_EDGE * grey or solid_ids > _MOST_SOLID_NOISE * census.solid.sum():
        return False
    is_bright = (census.values > LARGEST_USUAL_ID) & (census.values < WHITE)
    is_middling = is_bright & (census.values <= WHITE - LARGEST_USUAL_ID)
    are_thin = census.counts[is_middling].sum() < _MOST_EDGE_PIXELS * census.counts.sum()
    return any(survey.is_lossy for survey in surveys) or bool(np.count_nonzero(is_bright) > 1 and are_thin)


def are_coloured(surveys: Sequence[Survey]) -> bool:
    """A few coloured masks among grey ones are mistakes."""
    tops = np.array([survey.values.max() for survey in surveys])
    coloured = np.count_nonzero(tops >= FIRST_COLOUR)
    return bool(coloured and coloured >= np.count_nonzero((tops > BLACK) & (tops <= LARGEST_USUAL_ID)))


def have_unlike_palettes(surveys: Sequence[Survey]) -> bool:
    """Whether each file numbers its colours in its own way, as GIFs do, and PNGs that a program has made smaller."""
    if len({None if survey.palette is None else survey.palette.tobytes() for survey in surveys}) < 2:
        return False
    pairs: set[tuple[int, int]] = set()  # of a colour and its index
    for survey in surveys:
        colours = survey.in_colours().values.tolist()
        if len(set(colours)) < len(colours):
            return False
        pairs.update(zip(colours, survey.values.tolist(), strict=True))
    if len({colour for colour, _ in pairs}) < len(pairs):
        return True
    skip_no_index = all(survey.palette is not None and survey.values[-1] < len(survey.values) for survey in surveys)
    return skip_no_index and len({index for _, index in pairs}) < len(pairs)
