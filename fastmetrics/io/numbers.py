"""Numbers as JSON spells them to correctly rounded float64, inside kernels.

A number is read as `digits` · 10^`power`, with `digits` in 64 bits. Clinger's fast path rounds the short ones, and a
cut-down Eisel–Lemire algorithm nearly all others. What neither can settle is HARD, and is left to the caller.

`data` must end in a byte that is no part of a number, since no loop looks for its end.
"""

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.intrinsics import address, high_product, leading_zeros, load_word, trailing_zeros
from fastmetrics.core.kernel import helper

INTEGER, DECIMAL, HARD = 1, 2, 3  # a hard number is valid, but must be rounded by other means
ZERO, NINE, MINUS, _PLUS, _POINT, _LOWER_E = b"09-+.e"
CASE_BIT = 0x20  # set in the lower case of an ASCII letter

_MAX_DIGITS = 19  # 10¹⁹ < 2⁶⁴
_MAX_EXPONENT_DIGITS = 9  # so that `power` cannot overflow
_MAX_EXACT_INTEGER = 2**53
_MAX_EXACT_POWER = 22  # 10²² = 5²² · 2²², and 5²² < 2⁵³
# Clinger's path is right up to 2⁵³. Floats printed in full fall on both sides of that, but all beyond this.
_SHORT_DIGITS = 10**9
_MAX_POWER = 64  # of the table. Within it, no result is subnormal or infinite
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of a float64


def _binary_form(power: int) -> tuple[int, int]:
    """m and e with 2⁶³ ≤ m < 2⁶⁴ and m ≤ 10^power / 2^e < m + 1."""
    headroom = 400  # bits: 10⁻⁶⁴ > 2⁻²¹³, so more than 64 remain
    scaled: int = (10 ** max(power, 0) << headroom) // 10 ** max(-power, 0)
    excess = scaled.bit_length() - 64
    return scaled >> excess, excess - headroom


_INTEGER_POWERS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_POWERS = np.array([float(10**power) for power in range(_MAX_EXACT_POWER + 1)])
_MANTISSAS = np.array([_binary_form(power)[0] for power in range(-_MAX_POWER, _MAX_POWER + 1)], np.uint64)
_EXPONENTS = np.array([_binary_form(power)[1] for power in range(-_MAX_POWER, _MAX_POWER + 1)])


@helper
def byte(data: Array, at: int) -> int:
    """`data[at]`. An unsigned index spares Numba's test for a negative one."""
    return int(np.int64(data[np.uint64(at)]))


@helper
def _digits(data: Array, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """The position after the digits at `at`, and `value` with them appended, modulo 2⁶⁴."""
    while np.uint64(byte(data, at) - ZERO) < 10:  # a byte under ZERO wraps around
        value = value * np.uint64(10) + np.uint64(byte(data, at) - ZERO)
        at += 1
    return at, value


@helper
def _many_digits(data: Array, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """The same, with eight bytes in a register (SWAR), and without a branch on how many of them are digits."""
    while at + 8 <= len(data):
        # Digits become the bytes 0 to 9. Adding 0x76 = 128 − 10 sets the top bit of any larger one.
        word = load_word(address(data, at)) ^ np.uint64(0x3030303030303030)
        non_digits = ((word + np.uint64(0x7676767676767676)) | word) & np.uint64(0x8080808080808080)
        count = trailing_zeros(non_digits) >> np.uint64(3)
        # Push out all after the digits, which brings in leading zeros. One shift by 64 would be undefined.
        half_shift = np.uint64(32) - np.uint64(4) * count
        word = (word << half_shift) << half_shift
        # Join neighbours: multiplying by (10ᵏ << bits) + 1 adds 10ᵏ times each group of k digits to the next.
        twos = ((word * np.uint64((10 << 8) + 1)) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
        fours = ((twos * np.uint64((100 << 16) + 1)) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
        eight = (fours * np.uint64((10_000 << 32) + 1)) >> np.uint64(32)
        value = value * _INTEGER_POWERS[count] + eight
        if non_digits:
            return at + int(np.int64(count)), value
        at += 8
    return _digits(data, at, value)


@helper
def _rounded(digits: np.uint64, power: int) -> tuple[float, int]:
    """digits · 10^power, and DECIMAL; or HARD, with a value that means nothing."""
    if digits < np.uint64(_SHORT_DIGITS) and -_MAX_EXACT_POWER <= power <= _MAX_EXACT_POWER:
        # Clinger's fast path: both operands are exact, so one operation rounds once.
        exact = float(np.int64(digits))
        scale = _EXACT_POWERS[np.uint64(abs(power))]
        return (exact / scale if power < 0 else exact * scale), DECIMAL
    if not digits:
        return 0.0, DECIMAL
    if abs(power) > _MAX_POWER:
        return 0.0, HARD

    # Eisel–Lemire with only its first multiplication. Both factors have their top bit set, so `high` has 63 or
    # 64 bits. The table's truncation and the dropped low half each lose under 1: the truth is in [high, high + 2).
    shift = np.int64(leading_zeros(digits))
    high = high_product(digits << np.uint64(shift), _MANTISSAS[power + _MAX_POWER])
    # The top 53 bits are kept. The carries here are as good as random, so they are added without a branch.
    dropped_bits = (63 - 53) + np.int64(high >> np.uint64(63))
    dropped = np.int64(high & np.uint64((1 << dropped_bits) - 1))
    half = 1 << (dropped_bits - 1)
    mantissa = np.int64(high >> np.uint64(dropped_bits)) + (dropped > half)
    exponent = _EXPONENTS[power + _MAX_POWER] + 64 - shift + dropped_bits  # 64 for the low half
    power_of_two = np.int64((exponent + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)
    kind = HARD if half - 1 <= dropped <= half else DECIMAL  # [dropped, dropped + 2) takes in the tie
    return mantissa * power_of_two, kind


@helper
def read_number(data: Array, at: int) -> tuple[int, float, int]:
    """The position after a number, its value and its kind; the position is −1 − p if it fails at byte p."""
    negative = byte(data, at) == MINUS
    start = at + negative  # without a branch, as signs are hard to predict
    digits = np.uint64(0)
    significant = 0  # digits from the first that is not 0
    power = 0
    is_integer = True

    if byte(data, start) == ZERO:  # JSON allows no digit after a leading zero
        at = start + 1
    else:
        at, digits = _digits(data, start, digits)
        if at == start:
            return -1 - at, 0.0, HARD
        significant = at - start

    if byte(data, at) == _POINT:
        fraction_start = at + 1
        start = fraction_start
        while not significant and byte(data, start) == ZERO:
            start += 1
        at, digits = _many_digits(data, start, digits)
        if at == fraction_start:
            return -1 - at, 0.0, HARD
        significant += at - start
        power = fraction_start - at
        is_integer = False

    if (byte(data, at) | CASE_BIT) == _LOWER_E:
        sign = byte(data, at + 1)
        has_sign = (sign == _PLUS) | (sign == MINUS)
        start = at + 1 + has_sign
        at, written = _digits(data, start, np.uint64(0))
        if at == start:
            return -1 - at, 0.0, HARD
        if at - start > _MAX_EXPONENT_DIGITS:
            return at, 0.0, HARD
        exponent = int(np.int64(written))
        power += -exponent if sign == MINUS else exponent
        is_integer = False

    if significant > _MAX_DIGITS or (is_integer and digits > np.uint64(_MAX_EXACT_INTEGER)):
        return at, 0.0, HARD
    if is_integer:
        return at, float(-np.int64(digits) if negative else np.int64(digits)), INTEGER
    value, kind = _rounded(digits, power)
    return at, (-value if negative else value), kind
