import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from harness.util.diffing import shared_lines, unified

texts = st.lists(st.sampled_from("abcdefgh"), max_size=12).map(
    lambda names: "".join(f"{name}\n" for name in names)
)


@given(texts, texts)
def test_a_diff_holds_both_sides(before, after):
    rows = unified(before, after, "f", context=99).split("\n")[3:]
    sides = [
        "".join(row[1:] + "\n" for row in rows if row[0] in signs)
        for signs in (" -", " +")
    ]
    assert sides == ([before, after] if before != after else ["", ""])


def test_changes_far_apart_in_a_long_file_stay_small():
    middle = "".join(f"line {number}\n" for number in range(20_000))
    diff = unified(f"a\n{middle}a", f"b\nnew\n{middle}b", "f", context=0)
    assert [row for row in diff.split("\n") if row[0] != "\\"][2:] == [
        *("@@ -1,1 +1,2 @@", "-a", "+b", "+new"),
        *("@@ -20002,1 +20003,1 @@", "-a", "+b"),
    ]


@given(texts, texts)
def test_shared_lines_are_equal_and_in_order(before, after):
    old, new = before.split(), after.split()
    pairs = shared_lines(old, new)
    assert all(old[i] == new[j] for i, j in pairs) and all(
        a < c and b < d for (a, b), (c, d) in pairwise(pairs)
    )


def test_a_repetitive_file_gets_a_true_count():
    before = "".join(random.Random(1).choices(["0\n", "1\n", "2\n"], k=5000))
    after = before.replace("2", "3") + "end\n"
    assert unified(before, after, "f").count("\n-") == before.count("2")


def test_a_long_addition_to_a_repetitive_file_removes_nothing():
    before = "".join(f"{number % 100}\n" for number in range(300))
    assert "\n-" not in unified(before, f"head\n{before * 7}end\n", "f")
