"""A t-SNE map of some vectors, and its drawing by group."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Okabe and Ito's colours. Their number and the shapes' share no factor, so 35 groups all differ.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_SHAPES = (
    "m-2.4 0a2.4 2.4 0 1 0 4.8 0a2.4 2.4 0 1 0-4.8 0",
    "m0-3l3 5.2h-6z",
    "m-2.2-2.2h4.4v4.4h-4.4z",
    "m0-3.2l3.2 3.2-3.2 3.2-3.2-3.2z",
    "m-1-3h2v2h2v2h-2v2h-2v-2h-2v-2h2z",
)
_WIDTH, _HEIGHT, _MARGIN, _LINE, _LETTER = 360, 280, 10, 17, 7.2
_LONGEST_NAME, _LEARNING_RATE = 48, 100.0
_MAX_DIMENSIONS = 50  # Neighbours are found much sooner among the main components.


def embed(
    vectors: ArrayLike,
    *,
    seed: int,
    iterations: int = 1000,
    perplexity: float = 30.0,
) -> NDArray[np.float64]:
    """Place N vectors in a plane, near those that they resemble. (N, 2)

    It takes at least 250 iterations. The perplexity is lowered where N is too small for it.
    """
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    centred = np.array(vectors, np.float64)
    if len(centred) < 4 or not np.ptp(centred, axis=0).any():
        return np.zeros((len(centred), 2))
    centred -= centred.mean(0)
    centred /= np.abs(centred).max()
    if min(centred.shape) > _MAX_DIMENSIONS:
        centred = PCA(_MAX_DIMENSIONS, random_state=seed).fit_transform(centred)
    method = TSNE(
        perplexity=min(perplexity, (len(centred) - 1) / 3),
        max_iter=iterations,
        learning_rate=_LEARNING_RATE,
        init="pca" if centred.shape[1] > 1 else "random",
        random_state=seed,
    )
    return np.asarray(method.fit_transform(centred), np.float64)


def draw(
    points: NDArray[np.float64],
    groups: Sequence[str],
    *,
    title: str,
    order: Sequence[str] | None = None,
) -> str:
    """Give an SVG picture with a key, to save or to put in a page. All its text is escaped.

    `groups` names each point's group. Each has a colour and a shape, by its place in `order`.
    """
    low, high = points.min(0), points.max(0)
    size = np.array([_WIDTH, _HEIGHT])
    scale = ((size - 2 * _MARGIN) / np.maximum(high - low, 1e-9)).min()
    placed, members = (points - (low + high) / 2) * scale + size / 2, np.array(groups)
    parts, x, y = [], 0.0, _HEIGHT + _LINE
    for number, name in enumerate(order or sorted(set(groups))):
        own = placed[members == name]
        if not len(own):
            continue
        label = name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
        width = 24 + _LETTER * len(label)
        if x and x + width > _WIDTH:
            x, y = 0, y + _LINE
        shape, colour = _SHAPES[number % len(_SHAPES)], COLOURS[number % len(COLOURS)]
        marks = "".join(f"M{across:.0f} {down:.0f}{shape}" for across, down in own)
        parts += [
            f'<path d="{marks}" fill="{colour}" fill-opacity=".75"/>',
            f'<path d="M0 0{shape}" transform="translate({x + 6:.0f} {y - 4}) scale(1.6)" '
            f'fill="{colour}"/><text x="{x + 14:.0f}" y="{y}">{escape(label)}</text>',
        ]
        x += width
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 6}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="12"><title>{escape(title)}</title>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="4" fill="#f6f8fa"/>{"".join(parts)}</svg>'
    )
