"""The scanner against Python's `json`."""

import gzip
import json
import math
import random
import re
import struct
from decimal import Decimal

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.io.files import InputFile
from fastmetrics.io.json import stream
from fastmetrics.io.json.columns import Field

WANTED = {"id": Field(["id"]), "box": Field(["box"], 4), "score": Field(["score"])}


@pytest.fixture
def scan(tmp_path, monkeypatch):
    def run(text, block=1 << 20, name="a.json"):
        monkeypatch.setattr(stream, "BLOCK", block)
        (tmp_path / name).write_bytes(text)
        rows = []
        with stream.open_json(InputFile(str(tmp_path / name)), "utf-8", 1 + block % 2) as opened:
            for key in opened.members() if opened.peek() == "{" else ["rows"]:
                for found in opened.records(WANTED) if key == "rows" else [][: len(opened.value())]:
                    columns = [found.columns.get(role, [None] * found.rows) for role in WANTED]
                    rows += zip(
                        *(column.to_pylist() if hasattr(column, "to_pylist") else column for column in columns),
                        strict=True,
                    )
        return [list(map(comparable, row)) for row in rows]

    return run


def comparable(value):
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        items = [comparable(float(item) if isinstance(item, int) else item) for item in value]
        return None if items == ["nan"] * 4 else items
    return "nan" if value != value else value


def expected(text):
    parsed = json.loads(text.decode("utf-8-sig"))
    rows = parsed.get("rows", []) if isinstance(parsed, dict) else parsed
    forgiving = [{re.sub("[ _-]", "", key.lower()): value for key, value in row.items()} for row in rows]
    return [[comparable(row.get(key)) for key in WANTED] for row in forgiving]


def document(seed):
    pick = random.Random(seed)

    def gap():
        return pick.choice(["", "", " ", "\n\t\r "])

    def number():
        digits = f"{pick.randrange(10 ** pick.randint(1, 9))}"
        return (
            pick.choice(["", "-"])
            + digits
            + pick.choice(["", ".5", ".0625", "e2", ".1234567890123456789012E-3", "E+0"])
        )

    def text():
        return json.dumps(
            "".join(pick.choices('a"\\/\né猫😀},{]', k=pick.randrange(6))), ensure_ascii=pick.random() < 0.5
        )

    def joined(brackets, items):
        return brackets[0] + gap() + ",".join(gap() + item + gap() for item in items) + brackets[1]

    def anything(depth=0):
        kind, size = pick.randrange(5 if depth < 4 else 3), range(pick.randrange(3))
        if kind < 3:
            return [number(), text(), pick.choice(["null", "true", "false", "NaN", "-Infinity"])][kind]
        return (
            joined("[]", [anything(depth + 1) for _ in size])
            if kind == 3
            else joined("{}", [f"{text()}:{anything(depth + 1)}" for _ in size])
        )

    def record():
        members = [
            ('"id"', text() if seed % 2 else str(pick.randrange(10**9))),
            ('"box"', joined("[]", [number() for _ in range(4)])),
            (pick.choice(['"score"', '"sc\\u006fre"']), pick.choice([number(), number(), "null", "Infinity"])),
            ('"score"', number()),
            (pick.choice(['"scores"', '"i"', '""', text()]), anything()),
            ('"nested"', '[{"id": 1}, {"score": 2}]'),
        ]
        return joined("{}", [f"{key}{gap()}:{gap()}{value}" for key, value in pick.sample(members, pick.randint(0, 6))])

    rows = joined("[]", [record() for _ in range(pick.randrange(12))])
    whole = rows if seed % 3 else joined("{}", [f'"info":{anything()}', f'"rows":{rows}', f'"more":{anything()}'])
    return (pick.choice(["", "\ufeff"]) + gap() + whole + gap()).encode()


@pytest.mark.parametrize("seed", range(40))
def test_generated_documents_at_any_block_size(scan, seed):
    text = document(seed)
    for block in (1 + seed, 150 + seed, 1 << 20):
        assert scan(text, block) == expected(text)
    assert scan(gzip.compress(text), 64, "a.json.gz") == expected(text)


@pytest.mark.parametrize("seed", range(20))
def test_fuzzing(scan, seed):
    """After any damage, the scanner accepts just what Python does, and reads the same."""
    pick = random.Random(seed)
    for _ in range(100):
        text = bytearray(document(3 * pick.randrange(1000) + 1))
        for _ in range(pick.randint(1, 2)):
            at = pick.randrange(len(text) + 1)
            text[at : at + pick.choice([0, 1, 1, 5, 10**6])] = bytes(
                pick.choices(b'{}[],:"\\0-.eEu n\0\x1f\xff', k=pick.randrange(2))
            )
        try:
            rows = expected(text) if text.decode("utf-8-sig").lstrip()[:1] in "[{" else None
        except (ValueError, AttributeError, TypeError):
            rows = None
        if rows is None:
            with pytest.raises(fm.InputError, match=r"byte \d+"):
                scan(text, pick.choice([50, 1 << 20]))
        else:
            assert scan(text, pick.choice([50, 1 << 20])) == rows


def test_rounds_correctly(scan):
    pick = random.Random(0)
    numbers = ["1e23", "8.5e-323", "1e400", "0e999999999999", "9007199254740993.0", "0." + "0" * 30 + "1", "-0.0"]
    for _ in range(20_000):
        value = pick.random() * 10.0 ** pick.randint(-70, 70)
        half = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        numbers += [repr(value), repr(float(np.float32(pick.random() * 640))), f"{half:.{pick.randint(15, 22)}e}"]
        numbers += [
            f"{2**53 + pick.randrange(10**5)}.{pick.choice('05')}",
            f"{pick.randrange(10**19)}e{pick.randint(-66, 66)}",
        ]
    found = scan(("[" + ",".join(f'{{"score":{number}}}' for number in numbers) + "]").encode())
    assert [struct.pack("d", row[2]) for row in found] == [struct.pack("d", float(number)) for number in numbers]


def test_long_integers_stay_exact(scan):
    assert [row[0] for row in scan(b'[{"id": 9007199254740993}, {"id": 1}]')] == [2**53 + 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'[{"id": 1}, {"id": 2', "byte 20: the JSON is cut short"),
        (b'[{"id": 1},]', "byte 11: malformed JSON at ']'"),
        (b'[{"id": 01}]', "byte 9: malformed"),
        (b'[{"id": 1}] x', "byte 12: malformed.*end of the file"),
        (b'[{"id": "\xff"}]', "byte 9: this is not UTF-8"),
        (b'[{"a":' + b"[" * 10**6, "byte 262: nesting is deeper than the limit of 256"),
        (b'{"a":' * 10**5, "nesting is deeper"),
        (b"", "byte 0"),
    ],
    ids=range(8),
)
def test_errors_name_the_byte(scan, text, message):
    with pytest.raises(fm.InputError, match=message):
        scan(text)


def test_an_endless_record_is_refused(scan, monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD", 1000)
    with pytest.raises(fm.InputError, match="byte 1: a record is longer"):
        scan(b'[{"a": "' + b"x" * 10**6, 100)
