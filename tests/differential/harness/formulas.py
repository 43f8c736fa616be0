"""Checks what `pirc shapes` says against the shapes of a real run."""

import numpy as np


def _broadcast(*sizes):
    return np.broadcast_shapes(*[(size,) for size in sizes])[0]


class Formulas:
    """A dump of `pirc shapes`, with its symbols bound to the sizes of some input arrays."""

    def __init__(self, dump, inputs):
        self._dump = dump
        self._origins = {symbol["name"]: symbol["origin"] for symbol in dump["symbols"]}
        self._scope = {"__builtins__": {}, "min": min, "max": max, "broadcast": _broadcast}
        for described, array in zip(dump["inputs"], inputs, strict=True):
            self._bind(described["shape"], array.shape, "input")

    def broken_constraints(self):
        rules = [constraint["expr"] for constraint in self._dump["constraints"]]
        return [rule for rule in rules if self._evaluate(rule) is False]

    def evaluate_all(self, formulas):
        return [self._evaluate(formula) for formula in formulas]

    def difference(self, index, expected):
        """Says how the description of an output differs from the array, if it does."""
        described = self._dump["outputs"][index]
        formulas = described["shape"]
        self._bind(formulas, expected.shape, "derived", "data")
        sizes = self.evaluate_all(formulas)
        if (described["dtype"], sizes) == (expected.dtype.name, list(expected.shape)):
            return None
        return (
            f"pirc shapes says {described['dtype']}{formulas} = {sizes}, "
            f"expected {expected.dtype}{list(expected.shape)}"
        )

    def _bind(self, formulas, sizes, *origins):
        for formula, size in zip(formulas, sizes, strict=False):
            if self._origins.get(formula) in origins:
                self._scope.setdefault(formula, size)

    def _evaluate(self, expression):
        try:
            return eval(expression, self._scope)
        except NameError:
            return None  # it needs a symbol that no input gives
