"""The text that the page starts with, and the example pairs that stand in for a model's saved directions."""

_TENSES = [  # present, past, future
    ("A girl is singing.", "A girl was singing.", "A girl will be singing."),
    ("He opens the door.", "He opened the door.", "He will open the door."),
    ("We like this song.", "We liked this song.", "We will like this song."),
    ("The boys are playing outside.", "The boys were playing outside.", "The boys will be playing outside."),
    ("The shop closes at six.", "The shop closed at six.", "The shop will close at six."),
    ("They walk to school.", "They walked to school.", "They will walk to school."),
    ("She has a red car.", "She had a red car.", "She will have a red car."),
    ("It is cold in the house.", "It was cold in the house.", "It will be cold in the house."),
]
_OPINIONS = [  # negative, positive
    ("The food was terrible.", "The food was wonderful."),
    ("I hate this place.", "I love this place."),
    ("The staff are rude.", "The staff are friendly."),
    ("It is a boring film.", "It is a great film."),
    ("Our room was dirty.", "Our room was clean."),
    ("This is the worst book I have read.", "This is the best book I have read."),
    ("We had a bad time.", "We had a good time."),
    ("She is unhappy with the work.", "She is happy with the work."),
]
_NUMBERS = [  # singular, plural
    ("A man is running.", "Two men are running."),
    ("The dog barks at night.", "The dogs bark at night."),
    ("A child plays in the sand.", "Children play in the sand."),
    ("The window is open.", "The windows are open."),
    ("A woman is reading.", "Some women are reading."),
    ("The bird was in the tree.", "The birds were in the tree."),
]


def _columns(table: list, source: int, target: int) -> tuple[list[str], list[str]]:
    return [row[source] for row in table], [row[target] for row in table]


# An edit's name -> sentences without its attribute, and the same sentences with it.
PAIRS = {
    "past": _columns(_TENSES, 0, 1),
    "present": _columns(_TENSES, 1, 0),
    "future": _columns(_TENSES, 0, 2),
    "positive": _columns(_OPINIONS, 0, 1),
    "negative": _columns(_OPINIONS, 1, 0),
    "plural": _columns(_NUMBERS, 0, 1),
}

TO_EDIT = "Maria opens the shop at 9. The first customers are waiting outside."
TO_VARY = "How do I change the address on my account?"
TO_RECONSTRUCT = "My neighbour bakes bread every morning."
ENDS = ["A man is playing a guitar.", "Two children swim in a lake."]
ANALOGY = ["A man is running.", "Two men are running.", "A girl is reading a book."]
QUERY = "When can I catch a ride to the city?"
COLLECTION = [
    "A dog runs across the field.",
    "Two puppies play in the grass.",
    "A cat sleeps on the sofa.",
    "The chef is making soup.",
    "We had fish for dinner.",
    "Where is the station?",
    "What time does the train leave?",
    "She plays the violin.",
    "The band is on the stage.",
]
WORDS = ["lock", "unlock", "load", "walk", "talk", "stop", "carry", "marry", "bake"]
