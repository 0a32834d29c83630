"""The charts' colours. parts.css has the same."""

BAD, GOOD, WAX, GREY, SLATE = "#c2492f", "#1f7a78", "#dba43c", "#8a8478", "#56626b"
LINES = (GOOD, "#6f9a45", "#5aa5c9", "#3d5fa8", "#c46f9b", "#7a4f9a", WAX, BAD)  # best to worst


def shade(goodness: float) -> str:
    """From -1 to 1. It stays light enough for dark text."""
    return f"{GOOD if goodness > 0 else BAD}{round(abs(goodness) * 150):02x}"
