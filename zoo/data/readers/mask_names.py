"""What the names of files and folders say about pictures and their masks."""

import re
from functools import lru_cache

from zoo.data.image_names import extension_pattern
from zoo.data.listing import Folder
from zoo.data.split_names import SPLITS, WHOLE, split_in, split_named

_MASK = r"masks?|annot(?:ations?|s)?|annos?|anns?|labels?|lbls?|trimaps?|groundtruths?|truths?|gts?|gtfine|gtcoarse"
# These also describe a whole data set, as in seg_images/.
_MAYBE_MASK = r"seg(?:s|m|maps?|ment(?:ed|s|ations?)?)?|semantics?|label+ed|annotated|targets?|manual|mattes?"
_PICTURE = r"images?|imgs?|jpegimages|pictures?|pics?|photos?|frames?|inputs?|originals?|leftimg"
_OF_IDS = r"ids?|trainids?|index|indexed|gr[ae]y"
_OF_COLOURS = r"colou?r(?:s|ed)?|rgb"
_NO_CLASSES = (
    r"instances?|instanceids|inst|objects?|panoptic|overlays?|previews?|visuali[sz](?:ations?|ed)|vi[sz]|depth"
)
_FILLER = r"dir|data|dataset|set|class|classes|png|jpe?g|raw|binary|maps?|ground|pixel|fine|bit"
_KNOWN = "|".join([_MASK, _MAYBE_MASK, _PICTURE, _OF_IDS, _OF_COLOURS, _FILLER, *SPLITS])

_GLUED = re.compile(rf"({'|'.join(SPLITS)}|seg|label)({_MASK}|{_PICTURE}|{_OF_IDS})")
_AFFIX = rf"(?:{_MASK}|{_MAYBE_MASK}|ground[ _-]truth)"
_DETAIL = rf"(?:{_AFFIX}|{_OF_IDS}|{_OF_COLOURS}|{_NO_CLASSES}|train)"
_MASK_SUFFIX = re.compile(rf"(.+?)(?:[ _.-]+|(?<=\d))({_AFFIX}(?:[ _.-]*{_DETAIL})*(?:[ _-]?\d{{1,2}})?)")
_MASK_LETTER = re.compile(r"(.+)_(l|m|p|lab)")
_MASK_PREFIX = re.compile(rf"({_AFFIX})(?:[ _.-]+|(?=\d)|$)(.*)")
_PICTURE_AFFIX = rf"(?:{_PICTURE}|leftimg8bit|sat|rgb|raw|training|test|0000)"
_PICTURE_AFFIXES = re.compile(rf"^{_PICTURE_AFFIX}(?:[ _.-]+|(?=\d)|$)|[ _.-]+{_PICTURE_AFFIX}$")
_AFFIX_PARTS = ("mask", "ann", "label", "lbl", "trimap", "truth", "gt", "seg", "semantic", "target", "manual", "matte")
_LETTER_PARTS = ("_l.", "_m.", "_p.", "_lab.")
LOSSY = (".jpg", ".jpeg")


@lru_cache(2**12)
def _words(name: str) -> tuple[str, ...]:
    """`trainannot`, `TrainAnnot` and `train_annot` have the same."""
    words: list[str] = []
    for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+", name):
        glued = _GLUED.fullmatch(word.lower())
        words += glued.groups() if glued else [word.lower()]
    return tuple(words)


def _has_word(pattern: str, name: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


@lru_cache(2**12)
def names_masks(name: str) -> bool:
    """Whether a folder of this name holds masks."""
    if name.lower() in ("gtfine", "gtcoarse", "segmentationclass"):  # in a letter case that hides their words
        return True
    return _has_word(_MASK, name) or (_has_word(_MAYBE_MASK, name) and not names_pictures(name))


def names_pictures(name: str) -> bool:
    return _has_word(_PICTURE, name)


@lru_cache(2**12)
def names_no_classes(name: str) -> bool:
    """Whether a folder or a suffix of this name marks previews, or masks of single objects."""
    return _has_word(_NO_CLASSES, name) or name.lower() == "segmentationobject"


@lru_cache(2**12)
def rank_masks(names: tuple[str, ...]) -> tuple[bool, bool, bool, bool]:
    """Of a mask's folders and affix. Where a picture has several masks, the lowest counts."""
    text = " ".join(names)
    are_for_training = bool(re.search("train[ _]?id", text, re.I))
    are_only_masks = not _has_word("gt|truth|groundtruth|manual", text)  # which may show the field of view
    return not are_for_training, _has_word(_OF_COLOURS, text), not _has_word(_OF_IDS, text), are_only_masks


def split_of(folder: Folder) -> str:
    named = filter(None, map(split_named, folder.parts))
    return next(named, None) or split_in(" ".join(_words(part)) for part in folder.parts)


def place_of(folder: Folder) -> tuple[str, ...]:
    """What a folder of pictures and that of their masks have in common."""
    words = (word for part in folder.parts for word in _words(part))
    return split_of(folder), *(word for word in words if not re.fullmatch(_KNOWN, word))


def are_of_one_split(first: Folder, second: Folder) -> bool:
    return len({split_of(first), split_of(second)} - {WHOLE}) < 2


def may_have_affix(names: str) -> bool:
    """A quick look at the text of many file names, in small letters."""
    return any(part in names for part in (*_AFFIX_PARTS, *_LETTER_PARTS))


def split_affix(stem: str, is_lossy: bool) -> tuple[str, str]:
    """A stem in small letters as its picture's, and what marks it as a mask's, which may be nothing."""
    base, affix = stem, ""
    if match := _MASK_SUFFIX.fullmatch(stem) or (not is_lossy and _MASK_LETTER.fullmatch(stem)):
        base, affix = match[1], match[2]
    elif match := _MASK_PREFIX.fullmatch(stem):
        base, affix = match[2], match[1]
    return re.sub(rf"{extension_pattern()}$", "", base), affix


def strip_picture_affix(stem: str) -> str:
    return _PICTURE_AFFIXES.sub("", stem)
