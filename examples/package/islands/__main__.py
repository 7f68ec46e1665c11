"""Counts the islands on a random map, and checks the largest in plain Python."""

import numpy as np

from islands.label import label  # type: ignore[import-not-found]

land = np.random.default_rng(0).random((300, 400)) < 0.55
labels = label(land.view(np.uint8))
firsts, sizes = np.unique(labels[land], return_counts=True)
print(f"{len(firsts):,} islands; the largest has {sizes.max():,} cells")

unseen = set(zip(*np.nonzero(land), strict=True))
flooded = [divmod(firsts[sizes.argmax()], land.shape[1])]
unseen.remove(flooded[0])
for row, column in flooded:
    beside = unseen & {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
    unseen -= beside
    flooded += beside
assert len(flooded) == sizes.max()
print("That agrees with a flood fill")
