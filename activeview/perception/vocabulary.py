"""Class names as English noun phrases, which are the text encoder's prompts."""

import re

from activeview.assets.catalogue import strip_article

# The head noun precedes these: "chest of drawers", "glasses (reading)", "table, round".
_POSTMODIFIER = re.compile(r" (?:of|with|for|on|in) | \(|,")

_PAIR_NOUN = re.compile(
    r"scissors|shears|pliers|tongs|tweezers|clippers|binoculars|(?:sun|eye)?glasses|spectacles"
    r"|goggles|(?:head|ear)phones|earbuds|handcuffs|(?:sweat)?pants|trousers|jeans|shorts|leggings"
    r"|tights|overalls|p[ay]jamas"
)
_CONTAINER_GLASSES = re.compile(r"\b(?:wine|drinking|beer|shot|water) glasses")
_MASS_NOUN = re.compile(
    r"\w+ware|\w+wear|furniture|equipment|machinery|luggage|baggage|clothing|bedding|seating"
    r"|shelving|lighting|flooring|cutlery|crockery|jewell?e?ry|laundry|trash|garbage|money|food"
    r"|bread|rice|pasta|broccoli|meat|milk|water|soap|shampoo|toothpaste|grass|sand"
)
_PLURAL_NOUN = re.compile(r"\w+[^\Wsui]s|people|children|men|women|mice|geese|skis|taxis|menus")
_SINGULAR_IN_S = re.compile(
    r"lens|canvas|atlas|gas|thermos|cosmos|rhinoceros|triceratops|series|species|mercedes|pyrenees"
    r"|gps|ups"
)

# A single letter, consonants alone, or a common acronym, before any digits or punctuation.
_SPELLED_OUT = re.compile(
    r"(?!(?:st|mt|mr|mrs)\b)"
    r"(?:[a-z]|[b-df-hj-np-tv-xz]+|suvs?|leds?|hdmi|mri|fbi|nba|rfid|usb|ufo|uav|uv|uk|us|ups)"
    r"(?![^\W\d_])"
)
_VOWEL_LETTER_NAMES = "aefhilmnorsx"
_VOWEL_SOUND = re.compile(
    r"(?!uni[^nm]|u[rst][aeiou]|uk|usb|eu|ewe|one\b)[aeiouéè]|hour|heir|hono|hones|xb"
    r"|8|1[18](?!\d)"
)


def prompt(name: str) -> str:
    """Return the indefinite noun phrase: "a table", "an suv", "a pair of scissors", "stairs"."""
    name = strip_article(name)
    text = name.lower()
    phrase = _POSTMODIFIER.split(text)[0]
    head_noun = phrase.rpartition(" ")[2]
    if _PAIR_NOUN.fullmatch(head_noun) and not _CONTAINER_GLASSES.search(phrase):
        return name if text.startswith("the ") else f"a pair of {name}"
    is_plural = _PLURAL_NOUN.fullmatch(head_noun) and not _SINGULAR_IN_S.fullmatch(head_noun)
    is_mass = _MASS_NOUN.fullmatch(head_noun) or phrase.endswith("toilet paper")
    if is_plural or is_mass or text.startswith("the "):
        return name
    return f"{'an' if _starts_with_vowel_sound(text) else 'a'} {name}"


def _starts_with_vowel_sound(text: str) -> bool:
    if _SPELLED_OUT.match(text):
        return text[0] in _VOWEL_LETTER_NAMES
    return bool(_VOWEL_SOUND.match(text))
