"""Text that looks like prose, and that no other seed shares."""

import random
import textwrap

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def prose(seed, words):
    chance = random.Random(seed)
    made = ("".join(chance.choices(_SYLLABLES, k=chance.randint(1, 4))) for _ in range(words))
    return textwrap.fill(" ".join(made), 90) + ".\n"
