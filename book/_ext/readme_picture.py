"""Draw the README's picture: pursuit on the first 3 and the first 7 of the sample's test images."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ipbook as ip
from ipbook.show import panels, style

DIGITS, STEPS = (3, 7), 5

style.use()
data = ip.load_dataset("mnist-sample")
pursuit = ip.InformationPursuit(ip.Patches(3), stop=ip.Budget(STEPS))
images = data.x_test[[np.argmax(data.y_test == digit) for digit in DIGITS]]
traces = pursuit.fit(data.x_train, data.y_train).pursue(images)

figure, rows = plt.subplots(len(DIGITS), STEPS, figsize=(8.5, 4.1))
for axes, image, trace in zip(rows, images, traces):
    seen = np.zeros_like(image)
    for step, (ax, query) in enumerate(zip(axes, trace.queries), start=1):
        row, column = pursuit.queries_.corner(query)
        seen[row : row + 3, column : column + 3] = True
        ax.imshow(np.where(seen, image, 0.17 + 0.15 * image), cmap="gray_r", vmin=0, vmax=1)
        ax.add_patch(plt.Rectangle((column - 0.5, row - 0.5), 3, 3, fill=False, ec=style.RED, lw=2))
        guess = trace.guesses[step]
        ax.set(xticks=[], yticks=[], frame_on=False)
        ax.set_xlabel(f"P({guess}): {panels.probability(trace.posteriors[step, guess])}")
for step, ax in enumerate(rows[0], start=1):
    ax.set_title(f"Question {step}", loc="center")
figure.savefig(Path(__file__).parents[1] / "_static/pursuit.png", dpi=160)
