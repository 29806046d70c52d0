"""Old names of captions and fusions."""

MOVED = {
    "asking": "mllms.query_prompt",
    "sqaf.describe": "sqaf.small_model",
}
RETIRED = {
    "sqaf.described": ("_compat.described", "square.sqaf.default.Default"),
    "sqaf.retired": ("_compat.described", "square.sqaf.default.Default"),
}
ADAPTED: dict[str, str] = {}
