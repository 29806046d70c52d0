"""A small general vocabulary, to put a picture into words and to tell what a text asks for."""

from itertools import cycle
from pathlib import Path

import numpy as np

from square.data import Vectors, unit
from square.sqaf.evidence import Evidence
from square.sqaf.terms import PRIOR_IMAGES, softmax

_LISTS = {
    "colour": """black, white, grey, red, orange, yellow, green, blue, purple, pink, brown, beige, navy blue,
        light blue, dark green, dark red, turquoise, gold, silver, multicoloured""",
    "pattern": """plain, striped, checked, floral, polka dot, animal print, camouflage, geometric pattern,
        printed picture, logo, lettering""",
    "material": """wooden, metal, plastic, glass, stone, ceramic, paper, leather, denim, knitted, lace, silk,
        fur, cotton""",
    "medium": """photo, painting, pencil sketch, cartoon, 3d render, sculpture, toy, black and white photo,
        diagram, screenshot, watercolour, line drawing, clip art, anime, pixel art, origami, graffiti, tattoo,
        embroidery, silhouette, vintage photo""",
    "scene": """indoors, outdoors, at night, at sunset, in the snow, on a beach, in a forest,
        in the mountains, on grass, in the water, on a city street, in a kitchen, in a shop, in an office,
        on a white background, in daylight, in the rain,
        in fog, in autumn, in a desert, underwater, in a living room, from above, close-up""",
    "subject": """man, woman, child, baby, crowd, dog, cat, horse, cow, sheep, pig, bear, elephant, monkey,
        lion, deer, rabbit, bird, fish, insect, reptile, car, truck, bus, train, bicycle, motorcycle, boat,
        airplane, house, tower, bridge, church, door, window, stairs, road, sign, fence, tree, flower, plant,
        mountain, lake, sky, chair, sofa, table, bed, shelf, cabinet, lamp, rug, curtain, cushion, mirror,
        sink, clock, vase, phone, computer, television, camera, headphones, appliance, tool, book, pen, ball,
        guitar, doll, umbrella, box, bottle, can, jar, packet, cup, plate, bowl, pan, cutlery, fruit,
        vegetable, bread, cake, meat, cheese, pizza, salad, soup, drink, sweets, shirt, t-shirt, blouse,
        sweater, jacket, coat, suit, dress, skirt, trousers, shorts, swimsuit, socks, shoes, boots, hat,
        scarf, gloves, bag, belt, glasses, watch, jewellery, hoodie, jeans, sandals, backpack, giraffe, zebra,
        tiger, fox, duck, frog, butterfly, laptop, desk, kettle, candle, skateboard, tent, castle, statue""",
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

# Ways of asking in many languages, each around one word. They show what mere phrasing does to a vector.
_PHRASINGS = Path(__file__).with_name("phrasings.txt").read_text("utf-8").splitlines()
_PHRASED_WORDS = WORDS[::4][: len(_PHRASINGS)]
VOCABULARY = (*WORDS, *map(str.format, _PHRASINGS, _PHRASED_WORDS))

# Softmax sharpness, per standard deviation of an image's cosines, which suits any encoder's range.
_IMAGE_SHARPNESS = 6.0
# Per unit of cosine between centred texts.
_TEXT_SHARPNESS = 20.0
# A text names a word that has this cosine to it, and this share of the nearest word's cosine.
_LEAST_COSINE, _SHARE_OF_NEAREST = 0.33, 0.75
# A word that fits the reference loses this much cosine to a text. Nobody asks for what is there already.
_ALREADY_THERE = 0.4
# Directions of phrasing that are weaker than this share of a typical word are left in a text.
_RIDGE = 0.5


class Lexicon:
    """The vocabulary in one encoder's space."""

    def __init__(self, vectors: Vectors, pictures: Vectors | None = None) -> None:
        """`vectors` has a row for each text of VOCABULARY, and `pictures` are a sample of the gallery."""
        words = vectors[: len(WORDS)]
        # What all texts have in common. It favours the same few images whatever is asked.
        self.centre: Vectors = words.mean(axis=0)
        self._plain = words[WORDS.index("plain")]
        self._rows = {facet: [WORDS.index(word) for word in members] for facet, members in FACETS.items()}
        # What tells each word from the others of its facet.
        self._values = np.vstack([words[rows] - words[rows].mean(axis=0) for rows in self._rows.values()])
        # In a shoe shop, the word "shoes" tells nothing.
        self._rarity = np.ones(len(WORDS), np.float32)
        if pictures is not None:
            counts = self._image_shares(pictures, "subject").sum(axis=0)
            self._rarity[self._rows["subject"]] -= counts / (len(pictures) + PRIOR_IMAGES)

        # A way of asking, less its own word, is a direction of mere phrasing. `phrasing` projects a text
        # onto those directions, by ridge regression.
        centred, phrased = words - self.centre, vectors[len(WORDS) :] - self.centre
        own_words = unit(centred[[WORDS.index(word) for word in _PHRASED_WORDS[: len(phrased)]]])
        self._phrasings = phrased - np.sum(phrased * own_words, axis=1, keepdims=True) * own_words
        penalty = _RIDGE * np.square(centred).sum(axis=1).mean() + 1e-9
        ridge = penalty * np.eye(len(phrased), dtype=np.float32)
        self._regression = np.linalg.solve(self._phrasings @ self._phrasings.T + ridge, self._phrasings)

        contents = centred - self.phrasing(words)
        self._directions = unit(contents)
        self.word_length = float(np.linalg.norm(contents, axis=1).mean()) + 1e-9

    @staticmethod
    def of(evidence: Evidence) -> "Lexicon":
        derived = evidence.sample.derived
        if "lexicon" not in derived:
            derived["lexicon"] = Lexicon(evidence.embed(VOCABULARY), evidence.sample.vectors)
        return derived["lexicon"]

    def phrasing(self, text: Vectors) -> Vectors:
        """The part of a text's vector that comes from how it asks, and not from what it asks for."""
        return (text - self.centre) @ self._phrasings.T @ self._regression

    def detail(self, text: Vectors) -> float:
        """How much a text says besides its phrasing and its nearest word, in lengths of a typical word."""
        content = self.content(text)
        explained = max(0.0, float((self._directions @ content).max()))
        return max(0.0, float(content @ content) - explained**2) ** 0.5 / self.word_length

    def about(self, text: Vectors, facet: str, reference: Vectors | None = None) -> float:
        """How surely, from 0 to 1, a text names a word of the facet that the reference lacks."""
        return float((self._text_shares(text, reference) * self._rarity)[self._rows[facet]].sum())

    def gist(self, text: Vectors, reference: Vectors | None = None) -> Vectors:
        """A blend of the words that say what a text asks for."""
        return self._text_shares(text, reference) * self._rarity @ self._values

    def describe(self, image: Vectors, facet: str) -> Vectors:
        """A blend of the facet's words that fit the image. It is near zero if none fits clearly."""
        rows = self._rows[facet]
        return self._image_shares(image, facet) * self._rarity[rows] @ self._values[rows]

    def contrasted(self, text: Vectors) -> Vectors:
        """A thing against its absence. Where it is a print or a pattern, absence has a name: plain."""
        pattern = min(1.0, 2 * self.about(text, "pattern"))
        return text - (1 - pattern) * self.centre - pattern * self._plain

    def content(self, text: Vectors) -> Vectors:
        """What a text asks for, without its phrasing and what all texts share."""
        return text - self.centre - self.phrasing(text)

    def _text_shares(self, text: Vectors, reference: Vectors | None) -> Vectors:
        cosines = self._directions @ unit(self.content(text))
        if reference is not None:
            for facet in ("colour", "subject"):
                cosines[self._rows[facet]] -= _ALREADY_THERE * self._image_shares(reference, facet)
        # Each facet's words compete with its not being named at all, so "a white dress" names two facets.
        unnamed = np.float32(max(_LEAST_COSINE, _SHARE_OF_NEAREST * cosines.max()))
        choices: list[Vectors] = [np.append(cosines[rows], unnamed) for rows in self._rows.values()]
        return np.concatenate([softmax(_TEXT_SHARPNESS * choice)[:-1] for choice in choices])

    def _image_shares(self, images: Vectors, facet: str) -> Vectors:
        """How well each of the facet's words fits an image, or each row of images. The shares add up to 1."""
        cosines = images @ self._values.T
        spread = cosines[..., self._rows["subject"]].std(axis=-1, keepdims=True) + 1e-6
        return softmax(_IMAGE_SHARPNESS / spread * cosines[..., self._rows[facet]])
