from rxtrading.core.text import describe


def test_an_integer_of_5000_digits_is_described():
    assert int(describe(10**5000), 16) == 10**5000
