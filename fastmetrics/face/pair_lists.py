"""What the words of a list of pairs are, where it has no header. A layout is taken only if it alone fits."""

from collections.abc import Sequence

from fastmetrics.core.errors import InputError, shorten
from fastmetrics.core.options import Dialect
from fastmetrics.io.csv.layout import refuse_numbering
from fastmetrics.io.files import InputFile
from fastmetrics.io.text import is_number
from fastmetrics.ranking.labels import as_number

_BOB = (("claimed", "real", "probe", "score"), ("claimed", "model", "real", "probe", "score"))
_LAYOUTS = (
    ("score",),
    ("label", "score"),
    ("score", "label"),
    ("left", "right", "label"),  # IJB, and Kaldi's trials
    ("label", "left", "right"),  # VoxCeleb
    ("left", "right", "label", "score"),
    ("left", "right", "score", "label"),  # Kaldi's scored trials
    ("label", "left", "right", "score"),
    ("score", "left", "right", "label"),
    *_BOB,
)
LABEL_WORDS = {
    **dict.fromkeys(["target", "tgt", "genuine", "same", "match", "yes"], "1"),
    **dict.fromkeys(["nontarget", "non-target", "imp", "impostor", "imposter", "different", "nonmatch", "no"], "0"),
}

type _Words = tuple[str, ...]


def layout_of(lines: list[list[str]], path: InputFile, positive: str | None = None) -> Sequence[str] | None:
    """The role of each word, from a file's first `lines`. None if they may hold a title or a header."""
    if not lines or _may_have_heading(lines, positive):
        return None
    width = len(lines[0])
    lines = [line for line in lines if len(line) == width]
    if width <= 2:
        refuse_numbering(lines, path)
    if width > 5:
        return None
    if width >= 4 and _is_numbered(lines):
        raise InputError(f"{path}: its first column counts the rows, and would pass for bob's claimed ids. Remove it.")

    columns = list(zip(*lines, strict=True))
    candidates = [dict(zip(roles, columns, strict=True)) for roles in _LAYOUTS if len(roles) == width]
    candidates = [fields for fields in candidates if _is_possible(fields, positive)]
    for is_usual in (_has_usual_fields, _has_usual_labels, _has_bob_genuine_pairs):
        candidates = [fields for fields in candidates if is_usual(fields)] or candidates  # none may rule out all
    if len(candidates) == 1:
        return list(candidates[0])
    layouts = " or ".join(",".join(fields) for fields in candidates)
    problem = f"could be {layouts}" if candidates else "fit no known list"
    raise InputError(
        f"{path} has no header, and lines such as {shorten(' '.join(lines[0]))} {problem}. "
        "Name the fields with `columns`, as in left,right,label,score."
    )


def layout_of_scores(lines: list[list[str]], path: InputFile) -> Sequence[str] | None:
    """For lines of two ids and a score, which is first in VoxSRC's files and last in Kaldi's."""
    if not lines or len(lines[0]) != 3 or _may_have_heading(lines, None):
        return None
    for is_score in (is_number, _is_fraction):
        is_first, is_last = (_mostly([is_score(line[end]) for line in lines]) for end in (0, -1))
        if is_first != is_last:
            return ("score", "left", "right") if is_first else ("left", "right", "score")
    raise InputError(f"{path} has no header, and its score could be first or last. Name the fields with `columns`.")


def _may_have_heading(lines: list[list[str]], positive: str | None) -> bool:
    """Whether the first line differs in width from the second, or an early one has neither a number nor a label."""
    if len(lines) > 1 and len(lines[0]) != len(lines[1]):
        return True
    return not all(any(is_number(word) or _is_label(word, positive) for word in line) for line in lines[:3])


def bob_layout(lines: list[list[str]], dialect: Dialect, path: InputFile) -> Sequence[str] | None:
    """For identification, which takes no other list of scores."""
    if dialect.headers or not lines:
        return None
    width = len(lines[0])
    if not all(is_number(line[-1]) and len(line) == width for line in lines[:2]):
        return None
    for roles in _BOB:
        if len(roles) == width and layout_of(lines, path) == list(roles):
            return roles
    return None


def _is_label(word: str, positive: str | None = None) -> bool:
    if word.lower() in LABEL_WORDS or as_number(word) == positive:
        return True
    number = as_number(word)
    return is_number(number) and float(number.replace(",", ".")) in (0, 1, -1)


def _is_fraction(word: str) -> bool:
    return is_number(word) and not word.lstrip("+-").isdecimal()


def _mostly(flags: Sequence[bool]) -> bool:
    """A few damaged rows do not hide a layout. Reading them names the fault."""
    return sum(flags) > len(flags) / 2


def _is_possible(fields: dict[str, _Words], positive: str | None) -> bool:
    if "score" in fields and not _mostly([is_number(word) for word in fields["score"]]):
        return False
    if "probe" in fields:
        has_scores = any(_mostly([_is_fraction(word) for word in fields[role]]) for role in ("claimed", "probe"))
        has_labels = len(set(fields["probe"])) == 2 and not _has_usual_fields(fields)
        return not has_scores and not has_labels
    if "label" not in fields:
        return True
    labels = fields["label"]
    kinds = set(labels)
    if len(kinds) <= 2 and (positive is not None or len(fields) == 2):  # any two words will do
        if positive in kinds:
            return True
        if not any(map(is_number, kinds)) and (positive or len(kinds) == 2):
            return True
    odd = [word for word in labels if not _is_label(word)]
    return len(odd) <= len(labels) // 10


def _has_usual_fields(fields: dict[str, _Words]) -> bool:
    """Scores and second ids do not look like labels. A first id may: a sorted list starts with many of id 1."""
    if "probe" in fields:  # a probe is of one person
        return len(set(zip(fields["probe"], fields["real"], strict=True))) == len(set(fields["probe"]))
    others = [fields[role] for role in ("score", "right") if role in fields]
    return not any(all(_is_label(word) and not _is_fraction(word) for word in words) for words in others)


def _has_usual_labels(fields: dict[str, _Words]) -> bool:
    if "label" in fields:
        return len(set(fields["label"])) == 2 and not all(map(_is_fraction, fields["label"]))
    return _has_true_claim(fields)


def _has_bob_genuine_pairs(fields: dict[str, _Words]) -> bool:
    """Equal ids under different probes are bob's mark. Another list has at most a file's trial with itself."""
    return _has_true_claim(fields) and not all(map(_is_label, fields["probe"]))


def _has_true_claim(fields: dict[str, _Words]) -> bool:
    """Whether the layout is bob's, and has a genuine pair."""
    if "claimed" not in fields:
        return False
    return any(claimed == real for claimed, real in zip(fields["claimed"], fields["real"], strict=True))


def _is_numbered(lines: list[list[str]]) -> bool:
    """Claimed ids may count up too, but then against one probe, or as the real ids do."""
    if len(lines) <= 4:
        return False
    claimed = [line[0] for line in lines]
    counts_up = any(claimed == list(map(str, range(first, first + len(lines)))) for first in (0, 1))
    one_probe = len({line[-2] for line in lines}) == 1
    equals_real_id = lines[4][0] == lines[4][-3]
    return counts_up and not one_probe and not equals_real_id


def is_lfw(lines: list[list[str]]) -> bool:
    """LFW's lines are `name i j` and `name i other j`, mostly under a line of counts."""
    if len(lines) > 1 and len(lines[0]) < 3 <= len(lines[1]) and all(map(str.isdecimal, lines[0])):
        return True
    shaped = [len(line) in (3, 4) and not is_number(line[0]) and (line[1] + line[-1]).isdecimal() for line in lines]
    genuine = [line for line in lines if len(line) == 3]
    return bool(genuine) and all(shaped) and not all(_is_label(line[2]) for line in genuine)
