"""Dense factorisations and products, by the BLAS and LAPACK that SciPy ships.

Our matrices lie row by row, which Fortran reads as their transposes: our lower triangle L is its
upper one, U = L'. Each method works on a batch of `count` matrices.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from truedraw.models.aliases import Array

from ..machine.arithmetic import copy, keep_lower, pack_folded, unpack_lower
from ..machine.libraries import fortran_address
from ..machine.writer import Writer
from ..symbolic.nodes import Data

OPERATIONS_PER_UNIT = 16  # of BLAS's, in the time of one unit of work elsewhere


class _Letter(str):
    """An option of Fortran's, as opposed to the name of a pointer."""


LEFT, RIGHT, UPPER, PLAIN, TRANSPOSED = map(_Letter, "LRUNT")


def _fortran(writer: Writer, name: str, *arguments: Any) -> None:
    """Fortran takes everything by reference. It reads the low bytes of our 64-bit integers."""

    def pointer(x: Any) -> str:
        if isinstance(x, str) and not isinstance(x, _Letter):
            return x
        return writer.program.constant(np.array([ord(x) if isinstance(x, str) else x]))

    address, pointers = fortran_address(name), ", ".join(map(pointer, arguments))
    writer.program.uses_blas = True
    writer.line(f"external({writer.program.count(address)}, ({pointers},))")


def _undefined_if_failed(writer: Writer, status: str, out: str, size: int) -> None:
    with writer.block(f"if {status}[0] != 0"):
        writer.assign(out, Data([np.nan]), size)


@dataclass(frozen=True)
class _Batched(ABC):
    name: ClassVar[str]
    count: int

    @property
    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]:
        """Of one member of the batch: each operand, and then the result."""

    @abstractmethod
    def _evaluate(self, *operands: Array) -> Array: ...

    @abstractmethod
    def _write(self, writer: Writer, *pointers: str) -> None:
        """To the operands and the result."""

    @abstractmethod
    def _write_slopes(self, writer: Writer, *pointers: str) -> None:
        """To the operands and the result, and then to the slopes in each of those."""

    @property
    def identity(self) -> Any:
        return astuple(self)

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.count * int(np.prod(shape)) for shape in self.shapes[:-1])

    @property
    def size(self) -> int:
        return self.count * int(np.prod(self.shapes[-1]))

    def evaluate(self, *columns: Array) -> Array:
        batches = (x.reshape(-1, *shape) for x, shape in zip(columns, self.shapes, strict=False))
        found = np.full((self.count, *self.shapes[-1]), np.nan)
        for out, *operands in zip(found, *batches, strict=True):
            with suppress(np.linalg.LinAlgError):
                out[...] = self._evaluate(*operands)
        return found.ravel()

    @contextmanager
    def _each(self, writer: Writer, pointers: Sequence[str]) -> Iterator[list[str]]:
        sides = [n for shape in self.shapes if len(shape) == 2 for n in shape]
        writer.charge(self.size * max(sides) / OPERATIONS_PER_UNIT)
        if self.count == 1:
            yield list(pointers)
            return
        member, count = next(writer.program.names), writer.program.count
        strides = (count(np.prod(shape)) for shape in 2 * self.shapes)
        with writer.block(f"for {member} in range({count(self.count)})"):
            pairs = zip(pointers, strides, strict=False)
            yield [writer.local(f"floats({x}, {member} * {stride})") for x, stride in pairs]

    def write(self, writer: Writer, operands: Sequence[str]) -> str:
        result = writer.program.work(self.size)
        with self._each(writer, [*operands, result]) as pointers:
            self._write(writer, *pointers)
        return result

    def write_slopes(
        self, writer: Writer, operands: Sequence[str], result: str, slopes: str
    ) -> Sequence[str]:
        found = [writer.program.work(length) for length in self.lengths]
        with self._each(writer, [*operands, result, *found, slopes]) as pointers:
            self._write_slopes(writer, *pointers)
        return found


@dataclass(frozen=True)
class Cholesky(_Batched):
    """From a matrix's lower triangle, row by row, to its whole lower factor."""

    name = "cholesky"
    order: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.order * (self.order + 1) // 2,), (self.order, self.order)]

    def _evaluate(self, *operands: Array) -> Array:
        matrix = np.zeros((self.order, self.order))
        matrix[np.tril_indices(self.order)] = operands[0]
        return np.linalg.cholesky(matrix)

    def _write(self, writer: Writer, *pointers: str) -> None:
        (half, root), n, status = pointers, self.order, writer.program.work(np.zeros(1, int))
        writer.run(unpack_lower, root, half, n)
        _fortran(writer, "dpotrf", UPPER, n, root, n, status)
        _undefined_if_failed(writer, status, root, n * n)

    def _write_slopes(self, writer: Writer, *pointers: str) -> None:
        """With P the lower half of L' dL, and its diagonal halved,
        the slopes are those of S = L^-T P L^-1, in which each entry gains its mirror image's.
        """
        (_, root, into, slopes), n = pointers, self.order
        writer.run(keep_lower, slopes, n, 1.0)
        _fortran(writer, "dtrmm", RIGHT, UPPER, TRANSPOSED, PLAIN, n, n, 1.0, root, n, slopes, n)
        writer.run(keep_lower, slopes, n, 0.5)
        _fortran(writer, "dtrsm", RIGHT, UPPER, TRANSPOSED, PLAIN, n, n, 1.0, root, n, slopes, n)
        _fortran(writer, "dtrsm", LEFT, UPPER, PLAIN, PLAIN, n, n, 1.0, root, n, slopes, n)
        writer.run(pack_folded, into, slopes, n)


@dataclass(frozen=True)
class LowerSolve(_Batched):
    """From L and some vectors b, to each x with L x = b. L's upper half is not read."""

    name = "solve"
    order: int
    vectors: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.order, self.order), *2 * [(self.vectors, self.order)]]

    def _evaluate(self, *operands: Array) -> Array:
        lower, b = operands
        return np.asarray(linalg.solve_triangular(lower, b.T, lower=True, check_finite=False).T)

    def _write(self, writer: Writer, *pointers: str) -> None:
        (lower, b, x), n, m = pointers, self.order, self.vectors
        writer.run(copy, x, b, n * m)
        _fortran(writer, "dtrsm", LEFT, UPPER, TRANSPOSED, PLAIN, n, m, 1.0, lower, n, x, n)

    def _write_slopes(self, writer: Writer, *pointers: str) -> None:
        """db = L^-T dx, and dL is the lower half of -db x'."""
        (lower, _, x, d_lower, d_b, d_x), n, m = pointers, self.order, self.vectors
        writer.run(copy, d_b, d_x, n * m)
        _fortran(writer, "dtrsm", LEFT, UPPER, PLAIN, PLAIN, n, m, 1.0, lower, n, d_b, n)
        _fortran(writer, "dgemm", PLAIN, TRANSPOSED, n, n, m, -1.0, x, n, d_b, n, 0.0, d_lower, n)
        writer.run(keep_lower, d_lower, n, 1.0)


@dataclass(frozen=True)
class Product(_Batched):
    name = "matmul"
    rows: int
    inner: int
    columns: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.rows, self.inner), (self.inner, self.columns), (self.rows, self.columns)]

    def _evaluate(self, *operands: Array) -> Array:
        return np.asarray(np.matmul(*operands))

    def _write(self, writer: Writer, *pointers: str) -> None:
        (a, b, out), m, k, n = pointers, self.rows, self.inner, self.columns
        _fortran(writer, "dgemm", PLAIN, PLAIN, n, m, k, 1.0, b, n, a, k, 0.0, out, n)

    def _write_slopes(self, writer: Writer, *pointers: str) -> None:
        """For C = A B, dA = dC B' and dB = A' dC."""
        (a, b, _, d_a, d_b, d_c), m, k, n = pointers, self.rows, self.inner, self.columns
        _fortran(writer, "dgemm", TRANSPOSED, PLAIN, k, m, n, 1.0, b, n, d_c, n, 0.0, d_a, k)
        _fortran(writer, "dgemm", PLAIN, TRANSPOSED, n, k, m, 1.0, d_c, n, a, k, 0.0, d_b, n)


@dataclass(frozen=True)
class Inverse(_Batched):
    name = "inverse"
    order: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.order, self.order), (self.order, self.order)]

    def _evaluate(self, *operands: Array) -> Array:
        return np.linalg.inv(operands[0])

    def _write(self, writer: Writer, *pointers: str) -> None:
        (matrix, out), n, program = pointers, self.order, writer.program
        factors, pivots, status = (
            program.work(n * n),
            program.work(n),
            program.work(np.zeros(1, int)),
        )
        writer.run(copy, factors, matrix, n * n)
        writer.run(copy, out, program.constant(np.eye(n)), n * n)
        _fortran(writer, "dgesv", n, n, factors, n, pivots, out, n, status)
        _undefined_if_failed(writer, status, out, n * n)

    def _write_slopes(self, writer: Writer, *pointers: str) -> None:
        """For X = A^-1, dA = -X' dX X'."""
        (_, x, d_a, d_x), n, half = pointers, self.order, writer.program.work(self.order**2)
        _fortran(writer, "dgemm", TRANSPOSED, PLAIN, n, n, n, 1.0, x, n, d_x, n, 0.0, half, n)
        _fortran(writer, "dgemm", PLAIN, TRANSPOSED, n, n, n, -1.0, half, n, x, n, 0.0, d_a, n)
