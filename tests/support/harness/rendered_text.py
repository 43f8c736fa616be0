"""Seeded pictures of English text, in the fonts of fonts-dejavu-core and fonts-liberation2."""

import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

LINES_PER_PAGE = 10
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold"),
    *("LiberationSans-Regular", "LiberationSans-Bold", "LiberationSans-Italic"),
    *("LiberationSerif-Regular", "LiberationSerif-Bold", "LiberationMono-Regular"),
)
WORDS = """
    about account across address after again against all amount and answer any April are around
    August back balance bank because before begin below between black book both box bridge bring
    build business but buy call can change check city clear close code coffee come company copy
    cost country customer date day delivery department describe does door down each early east
    eight energy enough equal every exact example exit express family February few field figure
    final first floor follow for form found four Friday from front garden give good great green
    group half hand have heavy help here high hotel hour house how include index invoice item
    January job join journey July just keep key kitchen know large last left letter light line
    little local London long machine make many market may measure menu method might minute Monday
    money month more morning much must name near never new next night north not notice number
    October of office old only open order other our over page paper park pay people phone place
    please point price print product public quality quarter question quick quiet rate read receipt
    record report result return right river road room sale same school second section service seven
    should show side sign six size small south square start station still street subject summer
    system table take tax than thank that the their there this three through ticket time to today
    total train two under unit until use value very visit walk water way week weight west when where
    which while white will window with without work would write year yellow you young zero zone
""".split()  # noqa: SIM905

Colour = tuple[int, ...]


@dataclass(frozen=True)
class Page:
    picture: Image.Image
    lines: list[str]  # from the top down


def page(seed: int) -> Page:
    """Each line has a font, a size, an ink and a tilt of its own. One in six is upside down."""
    choice = random.Random(f"page {seed}")
    width, margin = choice.randrange(560, 961), 16
    is_dark = choice.random() < 0.2
    paper = _colour(choice, is_dark)
    lines = [_line(choice, width - 2 * margin, 1 / 6) for _ in range(LINES_PER_PAGE)]
    gaps = [choice.randrange(12, 32) for _ in lines]
    height = sum(mask.height for _, mask in lines) + sum(gaps) + margin
    picture, top = Image.new("RGB", (width, height), paper), 0
    for (_, mask), gap in zip(lines, gaps, strict=True):
        left = margin + choice.randrange(max(1, width - 2 * margin - mask.width))
        picture.paste(_colour(choice, not is_dark), (left, top + gap), mask)
        top += gap + mask.height
    return Page(_photographed(choice, picture), [text for text, _ in lines])


def line(seed: int) -> Image.Image:
    """One upright line, with the margin that a text detector leaves."""
    choice = random.Random(f"line {seed}")
    is_dark = choice.random() < 0.2
    _, mask = _line(choice, 640, 0)
    margin = mask.height // 6
    size = (mask.width + 2 * margin, mask.height + 2 * margin)
    picture = Image.new("RGB", size, _colour(choice, is_dark))
    picture.paste(_colour(choice, not is_dark), (margin, margin), mask)
    return _photographed(choice, picture)


def _colour(choice: random.Random, is_dark: bool) -> Colour:
    return tuple(choice.randrange(0, 80) if is_dark else choice.randrange(195, 256) for _ in "RGB")


def _word(choice: random.Random) -> str:
    if choice.random() < 0.12:
        whole, part = choice.randrange(1, 2000), choice.randrange(10, 60)
        return choice.choice((f"{whole}", f"{whole}.{part}", f"{part}%", f"{whole % 24}:{part}"))
    word = choice.choice(WORDS)
    return word + choice.choice(",.:") if choice.random() < 0.08 else word


def _line(choice: random.Random, widest: int, chance_of_turning: float) -> tuple[str, Image.Image]:
    """The text, and how much ink each pixel has."""
    font = ImageFont.truetype(f"{choice.choice(FONTS)}.ttf", choice.randrange(18, 40))
    case = choice.choices((str.capitalize, str.title, str.upper), (6, 3, 1))[0]
    words = [_word(choice) for _ in range(choice.randrange(3, 9))]
    while font.getlength(text := case(" ".join(words))) > widest - 8:
        words.pop()
    left, top, right, bottom = font.getbbox(text)
    mask = Image.new("L", (int(right - left) + 4, int(bottom - top) + 4))
    ImageDraw.Draw(mask).text((2 - left, 2 - top), text, 255, font)
    degrees = choice.uniform(-1, 1) + 180 * (choice.random() < chance_of_turning)
    return text, mask.rotate(degrees, Image.Resampling.BICUBIC, expand=True)


def _photographed(choice: random.Random, picture: Image.Image) -> Image.Image:
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(choice.uniform(0, 0.8))))
    noise = np.random.default_rng(choice.getrandbits(32)).standard_normal(blurred.shape, np.float32)
    return Image.fromarray((blurred + choice.uniform(0, 5) * noise).clip(0, 255).astype(np.uint8))
