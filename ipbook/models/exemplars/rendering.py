"""The compiled loops that turn training pictures into exemplars.

They work on `GROUP` pictures at once, which share their deformations. A *sheet* holds one number
for each of those pictures at each pixel: height × width × `GROUP`.
"""

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars.kernels import compiled
from ipbook.models.exemplars.surprises import locate

GROUP = 32
SHARP_SHARE = np.float32(0.3)  # of a pixel's probability comes from the exemplar before blurring
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


@compiled
def render(
    pictures: Array,
    first: int,
    moves: Array,
    patterns: Array,
    down: Array,
    across: Array,
    levels: Array,
    bits: int,
    words: Array,
    packed: Array,
) -> None:
    """Fill the bank's `words` and `packed` for these pictures, from exemplar `first` on.

    A pixel takes the value of the deformed picture there, or of a pixel nearby, or noise. `levels`
    gives a value's level, at even steps of its probability before the noise.
    """
    (n, n_pixels), copies = pictures.shape, len(moves)
    planes, shape = len(words) // n_pixels, (len(down), len(across), GROUP)
    originals, moved = np.zeros(shape, np.float32), np.empty(shape, np.float32)
    sharp, partly = np.empty(shape, np.float32), np.empty(shape, np.float32)
    shares, rest = np.empty(shape, np.float32), np.empty(shape, np.float32)
    flat, values = originals.reshape(-1, GROUP), moved.ravel()
    for i in range(n):
        for pixel in range(n_pixels):
            flat[pixel, i] = pictures[i, pixel]
    for copy in range(copies):
        _resample(originals, moves[copy], patterns, moved)
        _pack(moved.reshape(-1, GROUP), bits, packed, first + copy, copies, n)
        own, share, left = sharp.ravel(), shares.ravel(), rest.ravel()
        left[:] = 1
        exemplars = first + copy + copies * np.arange(n)
        for value in range(1, max(planes, 2)):
            for i in range(len(own)):  # a grey between two values is shared between them
                own[i] = max(ONE - abs(values[i] - np.float32(value)), ZERO)
            _blur(sharp, down, across, partly, shares)
            for i in range(len(own)):
                share[i] += SHARP_SHARE * (own[i] - share[i])
                left[i] -= share[i]
            _write(share, levels, words, value % planes, exemplars)
        if planes > 1:
            _write(left, levels, words, 0, exemplars)


@compiled
def _resample(sheet: Array, move: Array, patterns: Array, out: Array) -> None:
    """Read each pixel from where the move points, between its four neighbours."""
    height, width, _ = sheet.shape
    away = np.zeros((2, height * width), np.float32)
    for axis in range(2):
        for k in range(len(patterns)):
            amount = move[axis, k]
            for pixel in range(height * width):
                away[axis, pixel] += amount * patterns[k, pixel]
    for row in range(height):
        for column in range(width):
            y = min(max(row + away[0, row * width + column], 0), height - 1)
            x = min(max(column + away[1, row * width + column], 0), width - 1)
            top, left = np.uint64(y), np.uint64(x)
            bottom, right = np.uint64(min(y + 1, height - 1)), np.uint64(min(x + 1, width - 1))
            v, u = np.float32(y - top), np.float32(x - left)
            for i in range(sheet.shape[2]):
                above = sheet[top, left, i] + u * (sheet[top, right, i] - sheet[top, left, i])
                below = sheet[bottom, left, i] * (ONE - u) + u * sheet[bottom, right, i]
                out[row, column, i] = above + v * (below - above)


@compiled
def _blur(sheet: Array, down: Array, across: Array, partly: Array, out: Array) -> None:
    _mix(down, sheet.reshape(len(down), -1), partly.reshape(len(down), -1))
    for row in range(len(down)):
        _mix(across, partly[row], out[row])


@compiled
def _mix(weights: Array, rows: Array, out: Array) -> None:
    """A matrix product, where most weights are 0."""
    for j in range(len(out)):
        for i in range(out.shape[1]):
            out[j, i] = 0
        for k in range(len(rows)):
            weight = weights[j, k]
            if weight > 0:
                for i in range(out.shape[1]):
                    out[j, i] += weight * rows[k, i]


@compiled
def _write(shares: Array, levels: Array, words: Array, plane: int, exemplars: Array) -> None:
    """Look up the exemplars' levels, and put them in this one of each pixel's planes."""
    n_pixels, top = len(shares) // GROUP, np.float32(len(levels) - 1)
    places, (at, shifts) = np.empty(len(shares), np.uint16), locate(exemplars)
    for i in range(len(shares)):
        places[i] = np.int32(min(max(shares[i], ZERO), ONE) * top + HALF)
    for pixel in range(n_pixels):
        row = np.uint64(pixel * (len(words) // n_pixels) + plane)
        for i in range(len(exemplars)):
            level = levels[places[np.uint64(pixel * GROUP + i)]]
            words[row, np.uint64(at[i])] |= level << (shifts[i] & 15)


@compiled
def _pack(values: Array, bits: int, packed: Array, first: int, step: int, n: int) -> None:
    """Round the values, pixels × `GROUP`, and pack them into words, the first pixel lowest."""
    words, each = np.empty(GROUP, np.int32), 32 // bits
    for j in range(packed.shape[1]):
        words[:] = 0
        for pixel in range(j * each, min((j + 1) * each, len(values))):
            shift = np.int32(pixel % each * bits)
            for i in range(values.shape[1]):
                words[i] |= np.int32(np.int32(values[np.uint64(pixel), i] + HALF) << (shift & 31))
        for i in range(n):
            packed[first + i * step, j] = words[i]
