"""The reference for a gradient that Paddle cannot give."""

import numpy as np

STEP = 1e-6


def central_differences(function, inputs, position):
    x = inputs[position]
    slopes = np.empty_like(x)
    for index in np.ndindex(x.shape):
        middle, sides = x[index], []
        for step in (STEP, -STEP):
            x[index] = middle + step
            sides.append(function(*inputs))
        x[index] = middle
        slopes[index] = (sides[0] - sides[1]) / (2 * STEP)
    return slopes
