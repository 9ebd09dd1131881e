"""Numbers as JSON spells them to correctly rounded float64, inside kernels."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fastmetrics.core.arrays import Array
from fastmetrics.core.intrinsics import address, high_product, load_word
from fastmetrics.core.kernel import helper

INTEGER, DECIMAL, HARD = 1, 2, 3  # a hard number is valid, but must be rounded by other means
_REACH = 64  # powers of ten


def _normalised(power: int) -> tuple[int, int]:
    """m and e with 2⁶³ ≤ m < 2⁶⁴ and m ≤ 10^power / 2^e < m + 1."""
    scaled = int(10 ** max(power, 0) * 2**400 // 10 ** max(-power, 0))
    return scaled >> scaled.bit_length() - 64, scaled.bit_length() - 464


_SHIFTS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_MANTISSAS = np.array([_normalised(power)[0] for power in range(-_REACH, _REACH + 1)], np.uint64)
_EXPONENTS = np.array([_normalised(power)[1] for power in range(-_REACH, _REACH + 1)])


@helper
def byte(data: Array, at: int) -> int:
    return int(np.int64(data[np.uint64(at)]))


@helper
def _digits(data: Array, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Append the digits at `at` to `value`."""
    while np.uint64(byte(data, at) - 48) < 10:
        value = value * np.uint64(10) + np.uint64(byte(data, at) - 48)
        at += 1
    return at, value


@helper
def _many_digits(data: Array, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """The same, eight at a time and without a branch on how many there are."""
    while at + 8 <= len(data):
        word = load_word(address(data, at)) ^ np.uint64(0x3030303030303030)
        others = ((word + np.uint64(0x7676767676767676)) | word) & np.uint64(0x8080808080808080)
        count = trailing_zeros(others) >> np.uint64(3)
        gap = np.uint64(32) - np.uint64(4) * count
        word = word << gap << gap
        word = (word * np.uint64(2561) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
        word = (word * np.uint64(6553601) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
        value = value * _SHIFTS[count] + (word * np.uint64(42949672960001) >> np.uint64(32))
        if others:
            return at + int(np.int64(count)), value
        at += 8
    return _digits(data, at, value)


@helper
def _rounded(digits: np.uint64, power: int) -> tuple[float, int]:
    """digits · 10^power."""
    if digits < np.uint64(10**9) and -22 <= power <= 22:  # both are exact, so one operation rounds once
        exact, scale = float(np.int64(digits)), _EXACT_POWERS[np.uint64(abs(power))]
        return (exact / scale if power < 0 else exact * scale), DECIMAL
    if not digits or abs(power) > _REACH:
        return 0.0, HARD if digits else DECIMAL
    # The true product lies in [high, high + 2). That settles the rounding unless it straddles a half.
    shift = np.int64(leading_zeros(digits))
    high = high_product(digits << np.uint64(shift), _MANTISSAS[power + _REACH])
    spare = 10 + np.int64(high >> np.uint64(63))
    rest, half = np.int64(high & np.uint64((1 << spare) - 1)), 1 << (spare - 1)
    mantissa = np.int64(high >> np.uint64(spare)) + (rest > half)
    scale = np.int64((_EXPONENTS[power + _REACH] + 64 - shift + spare + 1023) << 52).view(np.float64)
    return mantissa * scale, HARD if half - 1 <= rest <= half else DECIMAL


@helper
def read_number(data: Array, at: int) -> tuple[int, float, int]:
    """The position after a number, its value and its kind; the position is −1 − p if it fails at byte p."""
    negative = byte(data, at) == 45
    start = at + negative
    at, digits = (start + 1, np.uint64(0)) if byte(data, start) == 48 else _digits(data, start, np.uint64(0))
    if at == start:
        return -1 - at, 0.0, HARD
    count, power, whole = at - start if byte(data, start) != 48 else 0, 0, True
    if byte(data, at) == 46:
        point = start = at + 1
        while not count and byte(data, start) == 48:
            start += 1
        at, digits = _many_digits(data, start, digits)
        if at == point:
            return -1 - at, 0.0, HARD
        count, power, whole = count + at - start, point - at, False
    if byte(data, at) | 32 == 101:
        start = at + 1 + (byte(data, at + 1) == 43 or byte(data, at + 1) == 45)
        at, written = _digits(data, start, np.uint64(0))
        if at == start:
            return -1 - at, 0.0, HARD
        power += int(np.int64(written)) * (-1 if byte(data, start - 1) == 45 else 1)
        count, whole = count if at - start < 10 else 20, False
    if count > 19 or (whole and digits > np.uint64(2**53)):
        return at, 0.0, HARD
    if whole:
        return at, float(-np.int64(digits) if negative else np.int64(digits)), INTEGER
    value, kind = _rounded(digits, power)
    return at, -value if negative else value, kind
