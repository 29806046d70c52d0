"""A small general vocabulary, to put a reference into words and to tell what an edit is about."""

from itertools import cycle

import numpy as np

from square.data import Vectors, unit
from square.sqaf.evidence import Evidence

_LISTS = {
    "colour": """black, white, grey, red, orange, yellow, green, blue, purple, pink, brown, beige, navy blue,
        light blue, dark green, dark red, turquoise, gold, silver, multicoloured""",
    "pattern": """plain, striped, checked, floral, polka dot, animal print, camouflage, geometric pattern,
        printed picture, logo, lettering""",
    "material": """wooden, metal, plastic, glass, stone, ceramic, paper, leather, denim, knitted, lace, silk,
        fur, cotton""",
    "medium": """photo, painting, pencil sketch, cartoon, 3d render, sculpture, toy, black and white photo,
        diagram, screenshot""",
    "scene": """indoors, outdoors, at night, at sunset, in the snow, on a beach, in a forest,
        in the mountains, on grass, in the water, on a city street, in a kitchen, in a shop, in an office,
        on a white background""",
    "subject": """man, woman, child, baby, crowd, dog, cat, horse, cow, sheep, pig, bear, elephant, monkey,
        lion, deer, rabbit, bird, fish, insect, reptile, car, truck, bus, train, bicycle, motorcycle, boat,
        airplane, house, tower, bridge, church, door, window, stairs, road, sign, fence, tree, flower, plant,
        mountain, lake, sky, chair, sofa, table, bed, shelf, cabinet, lamp, rug, curtain, cushion, mirror,
        sink, clock, vase, phone, computer, television, camera, headphones, appliance, tool, book, pen, ball,
        guitar, doll, umbrella, box, bottle, can, jar, packet, cup, plate, bowl, pan, cutlery, fruit,
        vegetable, bread, cake, meat, cheese, pizza, salad, soup, drink, sweets, shirt, t-shirt, blouse,
        sweater, jacket, coat, suit, dress, skirt, trousers, shorts, swimsuit, socks, shoes, boots, hat,
        scarf, gloves, bag, belt, glasses, watch, jewellery""",
}
FACETS = {facet: tuple(word.strip() for word in words.split(",")) for facet, words in _LISTS.items()}
WORDS = tuple(word for words in FACETS.values() for word in words)

_WHO = "A man; A woman; A young man; A girl; This person; The lady"
_TOPS = """a black jacket; a white t-shirt; a red shirt; a blue sweater; a grey coat; a yellow blouse;
    a green top; a striped shirt"""
_BOTTOMS = "blue jeans; black trousers; grey shorts; a dark skirt; brown pants"
_DETAILS = """white sneakers; black shoes, and carries a bag; has short dark hair; sandals, with a backpack;
    is walking. They have long hair; brown boots; glasses"""
_SLOTS = [cycle(map(str.strip, slot.split(";"))) for slot in (_WHO, _TOPS, _BOTTOMS, _DETAILS)]
# Their mean is what descriptions of people have in common.
PEOPLE = tuple("{} is wearing {}, {} and {}.".format(*map(next, _SLOTS)) for _ in range(24))

# Softmax sharpness, per standard deviation of an image's cosines, which suits any encoder's range.
_IMAGE_SHARPNESS = 3.0
# Per unit of cosine between centred texts.
_TEXT_SHARPNESS = 20.0
# A word at this cosine to a text is as likely as not to be what it says.
_NEAR = 0.4


class Lexicon:
    """The vocabulary in one encoder's space."""

    def __init__(self, vectors: Vectors) -> None:
        # What all texts have in common. It favours the same few images whatever is asked.
        self.centre: Vectors = vectors.mean(axis=0)
        self._plain = vectors[WORDS.index("plain")]
        self._directions = unit(vectors - self.centre)
        self._members = {facet: [WORDS.index(word) for word in words] for facet, words in FACETS.items()}
        self._values = {
            facet: vectors[rows] - vectors[rows].mean(axis=0) for facet, rows in self._members.items()
        }

    @staticmethod
    def of(evidence: Evidence) -> "Lexicon":
        derived = evidence.sample.derived
        if "lexicon" not in derived:
            derived["lexicon"] = Lexicon(evidence.embed(WORDS))
        return derived["lexicon"]

    def describe(self, image: Vectors, facet: str) -> Vectors:
        """A blend of the facet's words that fit the image. It is short when none stands out."""
        spread = float((self._values["subject"] @ image).std()) + 1e-6
        values = self._values[facet]
        return _softmax(_IMAGE_SHARPNESS / spread * (values @ image)) @ values

    def about(self, text: Vectors, facet: str) -> float:
        """How much of a text, from 0 to 1, concerns the facet. It needs no English."""
        shares = _softmax(_TEXT_SHARPNESS * (self._directions @ unit(text - self.centre)))
        return float(shares[self._members[facet]].sum())

    def contrasted(self, text: Vectors) -> Vectors:
        """A thing against its absence. Where it is a print or a pattern, absence has a name: plain."""
        pattern = min(1.0, 2 * self.about(text, "pattern"))
        return text - (1 - pattern) * self.centre - pattern * self._plain

    def gist(self, text: Vectors) -> Vectors:
        """The words that say what a text says, without its phrasing. It is short when no word is near."""
        cosines: Vectors = np.append(self._directions @ unit(text - self.centre), np.float32(_NEAR))
        return _softmax(_TEXT_SHARPNESS * cosines)[:-1] @ self._directions


def _softmax(logits: Vectors) -> Vectors:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()
