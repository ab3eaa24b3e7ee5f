"""Seeded chains of ops against ONNX Runtime. They try the views and the frames, which no single op does."""

import math
import os
import random

import numpy as np
import pytest

from tests.importers.onnx.models import Net, assert_agrees, normal
from zoo import ZooError

EXAMPLES = int(os.environ.get("ZOO_FUZZ_EXAMPLES", 100))
LARGEST = 3000  # numbers in a tensor


class Chain:
    """Each move adds ops to the last tensor, and keeps its shape. With a free batch, axis 0 is left alone."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.batch = rng.choice([1, 1, 2, 4, "free"])
        side = rng.choice([1, 2, 3, 4, 6])
        picture = [rng.choice([side, side, 1, 2, 3, 4, 6]) for _ in range(3)]
        self.net = Net((self.batch, *picture))
        self.shape = [1 if self.batch == "free" else self.batch, *picture]
        self.x = self.net.Neg("x")
        self.earlier = []
        moves = [self.reshape, self.transpose] * 3 + [self.conv, self.join] * 2
        moves += [self.slice, self.gather, self.concat, self.expand, self.reduce, self.softmax, self.matmul, self.pad]
        moves += [self.constant, self.norm]
        for _ in range(rng.randint(2, 9)):
            self.earlier.append((self.x, self.shape))
            rng.choice(moves)()
            if math.prod(self.shape) > LARGEST:
                break

    def set(self, x, shape):
        self.x, self.shape = x, list(shape)

    def axis(self):
        spares_first = self.batch == "free" or (self.batch != 1 and self.rng.random() < 0.9)
        return self.rng.randrange(1 if spares_first else 0, len(self.shape))

    def along(self, axis, length):
        return [*self.shape[:axis], length, *self.shape[axis + 1 :]]

    def numbers(self, *shape):
        return normal(*shape, seed=self.rng.randrange(1000))

    def reshape(self, rank=None):
        kept = self.shape[:1] if self.batch == "free" or rank or self.rng.random() < 0.7 else []
        rest, lengths = math.prod(self.shape[len(kept) :]), []
        for _ in range((rank or self.rng.choice([2, 3, 4, 4, 4, 5])) - len(kept) - 1):
            lengths.append(self.rng.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= lengths[-1]
        lengths = self.rng.sample([*lengths, rest], len(lengths) + 1)
        self.set(self.net.Reshape(self.x, [0] * len(kept) + lengths), kept + lengths)

    def transpose(self):
        first = 1 if self.batch == "free" or self.rng.random() < 0.8 else 0
        axes = [*range(first), *self.rng.sample(range(first, len(self.shape)), len(self.shape) - first)]
        self.set(self.net.Transpose(self.x, perm=axes), (self.shape[axis] for axis in axes))

    def slice(self):
        axis, step = self.axis(), self.rng.choice([1, 1, 2, -1])
        length = self.shape[axis]
        start, stop = self.rng.randrange(length), self.rng.choice([99 * step, -1, length // 2])
        if kept := len(range(length)[start:stop:step]):
            self.set(self.net.Slice(self.x, [start], [stop], [axis], [step]), self.along(axis, kept))

    def gather(self):
        axis = self.axis()
        indices = [self.rng.randrange(-self.shape[axis], self.shape[axis]) for _ in range(self.rng.randint(1, 4))]
        self.set(self.net.Gather(self.x, indices, axis=axis), self.along(axis, len(indices)))

    def concat(self):
        axis = self.axis()
        fitting = [pair for pair in self.earlier if len(pair[1]) > axis and pair[1] == self.along(axis, pair[1][axis])]
        other, shape = self.rng.choice(fitting)
        self.set(self.net.Concat(other, self.x, axis=axis), self.along(axis, self.shape[axis] + shape[axis]))

    def join(self):
        def fits(shape):
            pairs = zip(shape[::-1], self.shape[::-1], strict=False)
            has_rank = self.batch != "free" or len(shape) == len(self.shape)
            return has_rank and all(a == b or 1 in (a, b) for a, b in pairs)

        other, shape = self.rng.choice([pair for pair in self.earlier if fits(pair[1])])
        op = self.rng.choice(["Add", "Mul", "Max", "Sub"])
        self.set(
            self.net.add(op, self.net.Sigmoid(other), self.x), np.broadcast_shapes(tuple(shape), tuple(self.shape))
        )

    def constant(self):
        shape = [1, *(self.rng.choice([1, length if length > 1 else 2]) for length in self.shape[1:])]
        operands = self.rng.sample([self.x, self.numbers(*shape[self.rng.randrange(len(shape)) :])], 2)
        own = next(x.shape for x in operands if not isinstance(x, str))
        op = self.rng.choice(["Add", "Mul", "Min", "Sub"])
        self.set(self.net.add(op, *operands), np.broadcast_shapes(own, tuple(self.shape)))

    def expand(self):
        shape = [1, *(length if length > 1 else self.rng.randint(1, 3) for length in self.shape[1:])]
        self.set(self.net.Expand(self.x, shape), [self.shape[0], *shape[1:]])

    def reduce(self):
        axes = sorted({self.axis(), self.axis()})
        keepdims = len(self.shape) - len(axes) < 2 or self.rng.random() < 0.5
        shape = [1 if axis in axes else n for axis, n in enumerate(self.shape) if keepdims or axis not in axes]
        op = self.rng.choice(["ReduceMean", "ReduceMax"])
        self.set(self.net.add(op, self.x, axes=axes, keepdims=int(keepdims)), shape)

    def softmax(self):
        self.x = self.net.Softmax(self.x, axis=self.axis())

    def matmul(self):
        self.set(self.net.MatMul(self.x, self.numbers(self.shape[-1], 3)), [*self.shape[:-1], 3])

    def pad(self):
        axis, mode = self.axis(), self.rng.choice(["constant", "edge"])
        pads = [int(place == axis) for place in range(len(self.shape))] + [0] * len(self.shape)
        self.set(self.net.Pad(self.x, pads, mode=mode), self.along(axis, self.shape[axis] + 1))

    def norm(self):
        vectors = [self.numbers(self.shape[1]) for _ in range(4)]
        self.x = self.net.BatchNormalization(self.x, *vectors[:3], vectors[3] ** 2 + 1)

    def conv(self):
        if len(self.shape) != 4:
            self.reshape(4)
        filters = self.rng.choice([1, 2, 4])
        y = self.net.Conv(self.x, self.numbers(filters, self.shape[1], 2, 2) / 2, pads=[1, 0, 0, 1])
        self.set(y, self.along(1, filters))


@pytest.mark.parametrize("part", range(2))
def test_a_chain_agrees_with_onnx_runtime_unless_it_mixes_a_fixed_batch(part, tmp_path):
    refused = 0
    for seed in range(part * EXAMPLES, (part + 1) * EXAMPLES):
        chain = Chain(seed)
        try:
            assert_agrees(chain.net.save(tmp_path, chain.x), count=3)
        except ZooError as error:
            assert chain.batch in (2, 4) and "fixed batch" in str(error), f"seed {seed}: {error}"
            refused += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert refused < EXAMPLES / 5
