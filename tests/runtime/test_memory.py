import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from kaiten.runtime.memory import plan


@settings(max_examples=300)
@given(
    st.lists(st.integers(0, 40), min_size=30, max_size=30),
    st.lists(st.lists(st.integers(0, 29), max_size=3), max_size=40),
    st.sampled_from([1, 8]),
)
def test_live_values_never_overlap(sizes, steps, alignment):
    addresses, peak = plan(dict(enumerate(sizes)), steps, alignment)
    assert set(addresses) == set().union(*steps)
    assert all(address % alignment == 0 and address + sizes[value] <= peak for value, address in addresses.items())
    for time in range(len(steps)):
        live = set().union(*steps[: time + 1]) & set().union(*steps[time:])
        spans = sorted((addresses[value], addresses[value] + sizes[value]) for value in live if sizes[value])
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))


def test_a_chain_needs_room_for_two_and_neighbouring_holes_join():
    assert plan(dict.fromkeys(range(1000), 5), itertools.pairwise(range(1000)))[1] == 10
    assert plan(dict(a=2, b=2, c=1, d=4), ["abc", "cd"]) == (dict(a=0, b=2, c=4, d=0), 5)
