"""A data matrix that behaves as if centred and scaled, though it is never copied or changed."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..errors import require

# Elements in a temporary: as many as fit in a cache, or as are worth a launch.
_CPU_BLOCK = 1 << 18
_GPU_BLOCK = 1 << 25
# Products with the raw matrix lose about log2(|mean| / deviation) bits to cancellation. Columns
# that would lose more than this factor are centred explicitly.
_FAR_FROM_ZERO = 64


class Standardised:
    """`(X − mean) / scale` for `X` `(N, F)`. A constant column acts as zeros."""

    def __init__(self, data: Tensor, *, scale: bool = True) -> None:
        """Columns get unit variance if `scale`, and are only centred otherwise."""
        require(
            data.ndim == 2 and data.dtype in (torch.float32, torch.float64) and data.shape[1] > 0,
            f"expected a float32 or float64 matrix (N, F), got {data.dtype} {tuple(data.shape)}",
        )
        require(len(data) >= 2, f"at least two samples are needed, not {len(data)}")
        self.data = data.detach()
        total, squares = data.new_zeros(2, data.shape[1], dtype=torch.float64)
        for block in self._blocks():
            shifted = block - self.data[0]  # Makes a constant column exactly zero.
            total += shifted.sum(0)
            squares += shifted.square_().sum(0)
        require(
            bool(squares.isfinite().all()), "the data holds NaN, infinite or overflowing values"
        )
        spread = (squares - total.square() / len(data)).clamp_min(0)
        deviation = (spread / (len(data) - 1)).sqrt()
        mean = self.data[0] + total / len(data)
        self.mean = mean.to(data.dtype)
        self.inverse_scale = torch.where(deviation > 0, 1 / deviation if scale else 1, 0).to(
            data.dtype
        )
        self.sum_of_squares = (spread * self.inverse_scale.double().square()).sum().to(data.dtype)
        far = (mean.abs() > _FAR_FROM_ZERO * deviation) & (deviation > 0)
        self._explicit = bool(far.any())

    def _blocks(self) -> Iterator[Tensor]:
        elements = _CPU_BLOCK if self.data.is_cpu else _GPU_BLOCK
        return iter(self.data.split(max(1, elements // self.data.shape[1])))

    def times(self, weights: Tensor) -> Tensor:
        """`X w` for `w` `(F,)`."""
        scaled = weights * self.inverse_scale
        if self._explicit:
            return torch.cat([(block - self.mean) @ scaled for block in self._blocks()])
        return self.data @ scaled - self.mean @ scaled

    def transposed_times(self, values: Tensor) -> Tensor:
        """`Xᵀ v` for `v` `(N,)`, or `(Xᵀ V)ᵀ` for `Vᵀ` `(R, N)`."""
        if not self._explicit:
            product = values @ self.data - values.sum(-1, keepdim=True) * self.mean
            return product * self.inverse_scale
        product = values.new_zeros(*values.shape[:-1], len(self.mean))
        first = 0
        for block in self._blocks():
            product += values[..., first : first + len(block)] @ (block - self.mean)
            first += len(block)
        return product * self.inverse_scale

    def gram_times(self, weights: Tensor) -> Tensor:
        """`XᵀX w` for `w` `(F,)`."""
        return self.transposed_times(self.times(weights))
