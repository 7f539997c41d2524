"""A font in which a name is legible."""

from functools import cache

from matplotlib import font_manager
from PIL import ImageFont


@cache
def font_for(name: str, size: int) -> tuple[ImageFont.FreeTypeFont, str]:
    """Returns an installed font that has all of the name's letters, and the name. Without one, they are escaped."""
    default = font_manager.findfont(font_manager.FontProperties(family='DejaVu Sans'))  # matplotlib brings it along
    # The last of matplotlib's own fonts has a placeholder for every letter.
    others = sorted({font.fname for font in font_manager.fontManager.ttflist if 'Last Resort' not in font.name})
    for path in (default, *others):
        if not _lacking(str(path), name):
            return ImageFont.truetype(str(path), size), name
    lacking = _lacking(str(default), name)
    escaped = ''.join(letter.encode('unicode_escape').decode() if letter in lacking else letter for letter in name)
    return ImageFont.truetype(str(default), size), escaped


def _lacking(path: str, text: str) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # matplotlib's list may be older than the fonts
        return set(text)
    return {letter for letter in text if not font.get_char_index(ord(letter))}
