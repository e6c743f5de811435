"""A short, seeded round of what the fuzzers do at length."""

import random

import pytest

from tests.fuzz import mutation, targets


@pytest.mark.parametrize("target", targets.TARGETS.values())
def test_odd_values_and_cut_input_raise_nothing(target):
    chance = random.Random(1)
    for seed in targets.seeds(target):
        for _ in range(40):
            target(mutation.swapped(mutation.swapped(seed, chance), chance))
        for _ in range(10):
            target(seed[: chance.randrange(len(seed))])
