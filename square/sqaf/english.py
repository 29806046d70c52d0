"""The English words and phrases that the edit parser knows."""


def _listed(text: str) -> frozenset[str]:
    return frozenset(" ".join(entry.split()) for entry in text.split(","))


# What follows is rejected.
NEGATIONS = _listed(
    """no, not, never, without, w/o, minus, sans, excluding, anything but, everything but, nothing, none of,
    neither, nor, no longer, no more, free of, free from, empty of, devoid of, lacks, lacking, isn't,
    aren't, shouldn't, isnt, arent, is missing, are missing, i hate, i dislike"""
)
# "This, except the bow" rejects the bow, but "this, except white" asks for white.
EXCEPTIONS = _listed("except, except for, other than, apart from")
# A verb follows these, and its whole clause is rejected.
DENIALS = _listed("don't, doesn't, do not, does not, can't, cannot, can not, dont, doesnt")
REMOVALS = _listed(
    """remove, removes, removing, delete, erase, eliminate, exclude, avoid, omit, get rid of, take away,
    take out the, take off the, leave out, lose the, ditch, drop the, skip the"""
)
REPLACEMENTS = _listed("instead of, rather than, in place of, as opposed to")
NOBODY = _listed("nobody, no one, no-one")
# What comes before is rejected.
ABSENCES = _listed("missing, gone, removed, absent, not visible")
# "Replace X with Y" and "change X to Y".
SWAPS = _listed("replace, replaces, replacing, swap, swap out, switch, exchange, trade")
CHANGES = _listed("change, changes, changed, changing, turn, convert, transform")
LESS = _listed("less, fewer, less of, not as, not so")

# These look like cues and are none.
IDIOMS = _listed(
    """no more than, no less than, no fewer than, not only, not just, less than, fewer than, more than,
    nothing but, no matter, not sure, a no, the no, if not, or not, can't stop, why not, isn't there"""
)
# These say that the text is an edit, and nothing about the picture.
FILLERS = _listed(
    """please, instead, more or less the same, more or less, make it, make them, make this, i want, i need,
    i would like, i'd like, i'm looking for, i am looking for, show me, find me, give me, do you have,
    how about, what about, like this one but, like this but, the same but, same but, this exact item,
    the same item, the same one, the same thing, nothing else, nobody else, no one else, remove all but"""
)
SAME = _listed(
    "same, identical, matching, similar, keep, keeping, don't change, do not change, without changing"
)
DIFFERENT = _listed("different, another, other")
ANY = _listed("any, whatever, regardless of")

ARTICLES = _listed("a, an, the, any, all, some, its, his, her, their, this, that, these, those")
LINKS = _listed("and, but, while, whereas, yet, so, then, plus, also, just, only, which, because")
VERBS = _listed(
    """is, are, was, were, be, being, has, have, having, had, show, shows, showing, make, makes, add, adds,
    put, want, need, should, must, does, do, contain, contains, containing, include, includes, wear, wears"""
)
PREPOSITIONS = _listed(
    """with, in, on, at, from, to, for, by, into, onto, near, next, behind, under, over, around, as, inside"""
)
FUNCTION_WORDS = LINKS | VERBS | PREPOSITIONS
# A phrase of these words alone asks for nothing.
EMPTY = (ARTICLES | FUNCTION_WORDS) - {"only"} | _listed(
    """i, it, it's, they, them, one, ones, there, of, or, photo, photos, image, images, picture, pictures,
    shot, photograph, taken, seen, viewed, visible, see, background, foreground, sight, frame, anywhere,
    anything, something, wearing, same, exact, exactly, too, very, like, kind, sort, single, else, stays,
    remains"""
)
# Beside a rejection, a clause of these and EMPTY alone is small talk: "not red, what else have you got?"
SMALL_TALK = _listed("got, what, you, me, could, other, others, options, hi, hello, thanks, thank, sorry")
NUMBERS = _listed("one, two, three, four, five, some")

# Words that name a respect in which two images can agree, by the vocabulary's facet.
ASPECTS = {
    "colour": "colour color colouring coloring hue shade tone palette",
    "pattern": "pattern print design motif",
    "material": "material fabric texture finish",
    "medium": "medium",
    "scene": "background backdrop setting scene scenery place location surroundings",
    "other": "shape size style cut fit form length brand make model angle perspective viewpoint view "
    "distance focus pose position number amount quantity lighting layout",
}
FACET_OF = {word: facet for facet, words in ASPECTS.items() for word in words.split()}

# The two ends of a scale. Each is the words that an encoder is given for it, and the comparatives that point
# to it. "More X" and "less X" point to the end that has X among its words, and to the other.
SCALES = [
    (("pale light", "lighter paler whiter"), ("dark", "darker blacker")),
    (("bright", "brighter"), ("dull", "duller dimmer")),
    (("glossy shiny", "shinier glossier"), ("matte", "")),
    (("chunky thick", "thicker chunkier fatter bulkier heavier"), ("slim thin", "thinner slimmer skinnier")),
    (("wide", "wider broader"), ("narrow", "narrower")),
    (("tall high", "higher taller"), ("flat low", "lower flatter")),
    (("long", "longer"), ("tiny short", "shorter")),
    (("big", "bigger larger"), ("small", "smaller tinier")),
    (("close-up", "closer nearer"), ("distant", "farther further")),
    (("old", "older"), ("young", "younger")),
    (("loose", "looser baggier"), ("fitted tight", "tighter")),
    (("pointy pointed", "pointier sharper"), ("rounded round", "rounder")),
    (("open", ""), ("closed", "")),
    (("dressy formal", "dressier smarter"), ("casual", "sportier")),
    (("ornate", "fancier busier"), ("simple plain", "plainer simpler")),
]
COMPARATIVES = {word: end for ends in SCALES for end, words in ends for word in words.split()}
