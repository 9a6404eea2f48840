import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpkit.display.words import Digits, aligned, bound_text, printable


@pytest.mark.parametrize(
    ("digits", "value", "text"),
    [
        (Digits(1e-10), 14 / 17, "0.823529"),
        (Digits(1e-14), 0.7441902878, "0.744190"),
        (Digits(8e-7), 0.9999993, "1"),
        (Digits(1e-13, largest=20), 7.930000000000001, "7.93"),
        (Digits(4e-3, tol=1e-2), 14 / 17, "0.82"),
        (Digits(1e-13, tol=1e-10), 14 / 17, "0.8235294118"),
        (Digits(1e-7), -3e-9, "0"),
        (Digits(1e-7, relative=True), 1.2345678e-300, "1.23457e-300"),
        (Digits(100, largest=1e15), 1 / 3, "0.333333"),
        (Digits(100, largest=1e15), -1e15, "-1e+15"),
        (Digits(), float("-inf"), "-inf"),
    ],
)
def test_digits_follow_the_bound(digits, value, text):
    assert digits(value) == text


def test_a_difference_of_large_values_has_their_precision():
    assert Digits(0.075, largest=1.6e11)(8274533.75461, beside=1.6e11) == "8,274,533.8"


@given(st.floats(-1e9, 1e9), st.floats(0, 1e-3))
def test_the_text_is_close_to_the_value(value, bound):
    text = Digits(bound, largest=abs(value))(value)
    assert abs(float(text.replace(",", "")) - value) <= 5.1 * max(bound, 1e-6, 1e-14 * abs(value))


@given(st.floats(1e-300, 1e300))
def test_a_bound_is_rounded_up(bound):
    assert bound <= float(bound_text(bound)) <= 1.11 * bound


def test_aligned_values_share_their_decimals():
    assert aligned([0, 0.5, 1 / 3]) == ["0.000", "0.500", "0.333"]
    assert aligned([-14, 0, -22]) == ["-14", "0", "-22"]
    assert aligned([1, 2.5e-5]) == ["1", "2.5e-05"]


def test_control_characters_are_spelt_out():
    assert printable("é\x1b[2J\n") == r"é\x1b[2J\n"
