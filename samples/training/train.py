"""Trains the digit classifier with a compiled step: alone, or data-parallel under mpirun."""

import argparse
from pathlib import Path

import numpy as np
from network import classifier, initial_state, training_step
from sklearn.datasets import load_digits

import pirc

HELD_OUT_COUNT = 300
BATCH_SIZE = 32  # of all ranks together
FIRST_RATE = 0.05


def train(epochs: int, rank: int, ranks: int, save: Path | None) -> None:
    # All ranks draw the same numbers, so they start alike and agree on each batch.
    random = np.random.default_rng(0)
    digits = load_digits()
    images, labels = digits.images[:, None].astype(np.float32), digits.target.astype(np.int64)
    held_out, training = np.split(random.permutation(len(labels)), [HELD_OUT_COUNT])
    state = initial_state(random)
    step = pirc.compile(training_step(state, data_parallel=ranks > 1), threads=1)

    for epoch in range(epochs):
        rate = FIRST_RATE * (1 - epoch / epochs)
        order = random.permutation(training)[: len(training) // BATCH_SIZE * BATCH_SIZE]
        losses = []
        for batch in order.reshape(-1, ranks, BATCH_SIZE // ranks)[:, rank]:
            loss, *arrays = step(images[batch], labels[batch], rate, **state)
            state = dict(zip(state, arrays, strict=True))
            losses.append(loss)
        if rank == 0:
            print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}")

    if rank == 0:
        predicted = pirc.compile(classifier(state), threads=1)(images[held_out])
        right = np.sum(predicted == labels[held_out])
        print(f"{right} of {HELD_OUT_COUNT} held-out digits are right")
        if save:
            np.savez(save, allow_pickle=False, **state)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--save", type=Path, help="an .npz file for the trained state")
    arguments = parser.parse_args()
    launch = pirc.launch()
    if BATCH_SIZE % launch.size:
        parser.error(f"{launch.size} ranks cannot share a batch of {BATCH_SIZE} equally")
    train(arguments.epochs, launch.rank, launch.size, arguments.save)
