"""Old names of captions and fusions."""

MOVED = {
    "asking": "mllms.query_prompt",
    "sqaf.describe": "sqaf.small_model",
    "sqaf.edits:ASPECTS": "sqaf.english:ASPECTS",
}
RETIRED = {
    "sqaf.described": ("_compat.described", "square.sqaf.default.Default"),
    "sqaf.default:DESCRIPTION_WORDS": ("_compat.wording:DESCRIPTION_WORDS", "Lexicon.detail"),
    "sqaf.edits:Edit.compared_share": ("_compat.wording:compared_share", "Lexicon.detail"),
    "sqaf.english:PORTUGUESE": ("_compat.wording:PORTUGUESE", "square.sqaf.edits.parse"),
    "sqaf.retired": ("_compat.described", "square.sqaf.default.Default"),
    "sqaf.sentence": ("_compat.sentence", "square.sqaf.edits.parse"),
}
ADAPTED: dict[str, str] = {}
