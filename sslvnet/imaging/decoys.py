"""Made-up pictures that are no retina, many in a retina's colours and shape, to teach the gate."""

import cv2
import numpy as np

from sslvnet.imaging.retina import crop_retina

_SIDE = 384


def decoy(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size, 3) pixels, cropped as a photograph would be."""
    palette = rng.uniform(0, 255, (6, 3))
    if rng.random() < 0.6:
        warm = np.array([1, rng.uniform(0.35, 0.85), rng.uniform(0.1, 0.65)])
        palette = rng.uniform(40, 255, (6, 1)) * warm * rng.uniform(0.85, 1.15, (6, 3))
    layers = [_PATTERNS[i](rng, palette) for i in rng.integers(len(_PATTERNS), size=2)]
    share = np.clip(rng.choice((0.5, 4)) + _noise(rng, 3.0) * rng.choice((0.3, 3, 30)), 0, 1)[
        ..., None
    ]
    picture = layers[0] * share + layers[1] * (1 - share)
    picture *= (1 + rng.uniform(0, 0.3) * _noise(rng, rng.uniform(1.5, 3.5)))[..., None]
    picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 2.5))
    if rng.random() < 0.7:
        picture *= (np.hypot(*(np.indices((_SIDE, _SIDE)) - _SIDE / 2)) < 0.49 * _SIDE)[..., None]
    return crop_retina(picture.clip(0, 255).astype(np.uint8), size).pixels


def _noise(rng: np.random.Generator, smoothness: float) -> np.ndarray:
    """Unit noise whose coarse octaves outweigh its fine ones by `smoothness` each."""
    total: np.ndarray = np.zeros((_SIDE, _SIDE), np.float32)
    stretch = rng.choice((1, 1, 4))
    for octave in range(7):
        cells = rng.standard_normal((3 * 2**octave, max(3 * 2**octave // stretch, 2)), np.float32)
        total += (
            cv2.resize(cells, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC) / smoothness**octave
        )
    return np.rot90(total / total.std(), int(rng.integers(2)))


def _clouds(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    level = _noise(rng, rng.uniform(1.1, 2.2))
    stops = np.linspace(-2, 2, rng.integers(2, 7))
    return np.dstack(
        [np.interp(level, stops, channel[: len(stops)]) for channel in palette.T]
    ).astype(np.float32)


def _shapes(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    picture = np.full((_SIDE, _SIDE, 3), palette[0], np.float32)
    for reach in np.sort(rng.uniform(2, 12, rng.integers(6, 120)) ** 2)[::-1]:
        centre, colour = (
            rng.integers(0, _SIDE, 2),
            (rng.choice(palette) * rng.uniform(0.5, 1.2)).tolist(),
        )
        if rng.random() < 0.5:
            axes = (reach * rng.uniform(0.2, 1, 2)).astype(int).tolist()
            cv2.ellipse(picture, centre.tolist(), axes, rng.uniform(0, 180), 0, 360, colour, -1)
        else:
            cv2.fillPoly(
                picture, [(centre + rng.uniform(-reach, reach, (4, 2))).astype(np.int32)], colour
            )
    return picture


def _strokes(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    """Fur, grass and grain."""
    picture, flow = (
        _clouds(rng, palette),
        _noise(rng, 4.0) * rng.uniform(0, 1.5) + rng.uniform(0, 3),
    )
    length, width = rng.uniform(8, 70), int(rng.integers(1, 4))
    for x, y in rng.integers(0, _SIDE, (rng.integers(200, 2500), 2)).tolist():
        end = int(x + length * np.cos(flow[y, x])), int(y + length * np.sin(flow[y, x]))
        cv2.line(picture, (x, y), end, (picture[y, x] * rng.uniform(0.7, 1.3)).tolist(), width)
    return picture


def _panels(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    """Windows and writing."""
    picture = np.full((_SIDE, _SIDE, 3), palette[0], np.uint8)
    for x, y, right, bottom in rng.integers(0, _SIDE, (rng.integers(2, 14), 4)).tolist():
        cv2.rectangle(picture, (x, y), (right, bottom), rng.choice(palette).tolist(), -1)
        text = "".join(map(chr, rng.integers(48, 123, 20)))
        cv2.putText(
            picture, text, (x - 80, y), 0, rng.uniform(0.3, 1.5), rng.choice(palette).tolist()
        )
    return picture.astype(np.float32)


def _ball(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    """Fruit, lamps and planets: round, softly lit and mottled, as a retina is."""
    centre, radius = _SIDE * rng.uniform(0.4, 0.6, (2, 1, 1)), _SIDE * rng.uniform(0.3, 0.55)
    down, across = (np.indices((_SIDE, _SIDE)) - centre) / radius
    height = np.sqrt(np.maximum(1 - down**2 - across**2, 0))
    light = np.append(rng.normal(0, 0.6, 2), 1)
    lit = (np.dstack([down, across, height]) @ light / np.linalg.norm(light)).clip(0)[..., None]
    skin = palette[1] + rng.uniform(0, 0.6) * (_clouds(rng, palette) - palette[1])
    skin *= (1 + rng.uniform(0, 0.12) * _noise(rng, rng.uniform(0.5, 1.3)))[..., None]
    ball = skin * (0.3 + 0.8 * lit) + rng.uniform(0, 160) * lit ** rng.uniform(20, 200)
    return np.where(height[..., None] > 0, ball, palette[0] * rng.random()).astype(np.float32)


def _tiles(rng: np.random.Generator, palette: np.ndarray) -> np.ndarray:
    """Cloth, wallpaper and static."""
    side = int(2 ** rng.uniform(2, 8.5))
    tile = rng.choice(palette, (min(side, int(2 ** rng.uniform(1, 8))),) * 2).astype(np.float32)
    repeats = _SIDE // side + 1
    return np.tile(cv2.resize(tile, (side, side)), (repeats, repeats, 1))[:_SIDE, :_SIDE]


_PATTERNS = (_clouds, _shapes, _shapes, _strokes, _panels, _ball, _ball, _tiles)
