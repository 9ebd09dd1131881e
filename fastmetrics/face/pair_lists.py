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
    has_values = [any(is_number(word) or _is_label(word, positive) for word in line) for line in lines[:3]]
    if not lines or not all(has_values) or len(lines[0]) != len(lines[:2][-1]):
        return None
    lines = [line for line in lines if len(line) == len(lines[0])]
    if len(lines[0]) <= 2:
        refuse_numbering(lines, path)
    if len(lines[0]) > 5:
        return None
    if len(lines[0]) >= 4 and _is_numbered(lines):
        raise InputError(f"{path}: its first column counts the rows, and would pass for bob's claimed ids. Remove it.")

    columns = list(zip(*lines, strict=True))
    candidates = [dict(zip(roles, columns, strict=True)) for roles in _LAYOUTS if len(roles) == len(columns)]
    candidates = [fields for fields in candidates if _is_possible(fields, positive)]
    for is_usual in (_has_usual_fields, _has_usual_labels, _has_own_genuine_pairs):
        candidates = [fields for fields in candidates if is_usual(fields)] or candidates
    if len(candidates) == 1:
        return list(candidates[0])
    problem = (
        f"could be {' or '.join(','.join(fields) for fields in candidates)}" if candidates else "fit no known list"
    )
    raise InputError(
        f"{path} has no header, and lines such as {shorten(' '.join(lines[0]))} {problem}. "
        "Name the fields with `columns`, as in left,right,label,score."
    )


def bob_layout(lines: list[list[str]], dialect: Dialect, path: InputFile) -> Sequence[str] | None:
    """For identification, which takes no other list of scores."""
    if (
        dialect.headers
        or not lines
        or not all(is_number(line[-1]) and len(line) == len(lines[0]) for line in lines[:2])
    ):
        return None
    roles = next((own for own in _BOB if len(own) == len(lines[0])), None)
    return roles if roles and layout_of(lines, path) == list(roles) else None


def _is_label(word: str, positive: str | None = None) -> bool:
    if word.lower() in LABEL_WORDS or as_number(word) == positive:
        return True
    return is_number(as_number(word)) and float(as_number(word).replace(",", ".")) in (0, 1, -1)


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
    if positive is not None or len(fields) == 2:  # any two words will do
        is_pair = len(set(labels)) <= 2 and not any(map(is_number, labels)) and (positive or len(set(labels)) == 2)
        if is_pair or (positive in labels and len(set(labels)) <= 2):
            return True
    odd = [word for word in labels if not _is_label(word)]
    return len(odd) <= len(labels) // 10


def _has_usual_fields(fields: dict[str, _Words]) -> bool:
    """Scores and second ids do not look like labels. A first id may: a sorted list starts with many of id 1."""
    others = [fields[role] for role in ("score", "right") if role in fields]
    like_labels = [all(_is_label(word) and not _is_fraction(word) for word in words) for words in others]
    if "probe" in fields:  # a probe is of one person
        return len(set(zip(fields["probe"], fields["real"], strict=True))) == len(set(fields["probe"]))
    return not any(like_labels)


def _has_usual_labels(fields: dict[str, _Words]) -> bool:
    if "label" in fields:
        return len(set(fields["label"])) == 2 and not all(map(_is_fraction, fields["label"]))
    return "claimed" in fields and any(map(str.__eq__, fields["claimed"], fields["real"]))


def _has_own_genuine_pairs(fields: dict[str, _Words]) -> bool:
    """Equal ids under different probes are bob's mark. Another list has at most a file's trial with itself."""
    if "claimed" not in fields:
        return False
    has_genuine = any(map(str.__eq__, fields["claimed"], fields["real"]))
    return has_genuine and not all(map(_is_label, fields["probe"]))


def _is_numbered(lines: list[list[str]]) -> bool:
    """Claimed ids may count up too, but then against one probe, or as the real ids do."""
    counts = any([line[0] for line in lines] == list(map(str, range(i, i + len(lines)))) for i in (0, 1))
    return counts and len(lines) > 4 and len({line[-2] for line in lines}) > 1 and lines[4][0] != lines[4][-3]


def is_lfw(lines: list[list[str]]) -> bool:
    """LFW's lines are `name i j` and `name i other j`, mostly under a line of counts."""
    if len(lines) > 1 and len(lines[0]) < 3 <= len(lines[1]) and all(map(str.isdecimal, lines[0])):
        return True
    shaped = [len(line) in (3, 4) and not is_number(line[0]) and (line[1] + line[-1]).isdecimal() for line in lines]
    genuine = [line for line in lines if len(line) == 3]
    return bool(genuine) and all(shaped) and not all(_is_label(line[2]) for line in genuine)
