"""Fuzzes one reader with atheris: `python -m tests.fuzz requests|files|errors [libFuzzer options]`."""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otelbridge"], enable_loader_override=False):
    from tests.fuzz import mutation, targets


def mutate(data, most, seed):
    chance = random.Random(seed)
    return mutation.swapped(data, chance)[:most] if chance.random() < 0.5 else atheris.Mutate(data, most)


target = targets.TARGETS[sys.argv[1]]
corpus = Path(tempfile.mkdtemp(prefix="otelbridge-fuzz-"))
for number, seed in enumerate(targets.seeds(target)):
    (corpus / str(number)).write_bytes(seed)
options = [f"-artifact_prefix={corpus}/", "-timeout=10", "-max_len=16384", *sys.argv[2:]]
atheris.Setup([sys.argv[0], str(corpus), *options], target, custom_mutator=mutate)
atheris.Fuzz()
