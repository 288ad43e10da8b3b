"""How much a network stretches volume at each input: log J = ½ log det(Df Dfᵀ), in nats.

BatchNorm makes each output depend on the whole batch. So we record the batch's means and variances,
and its dropout masks, and then replay the pass with those given. Each example then has a derivative
of its own, while the statistics still remember how they depend on the weights.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ipbook.arrays import as_array
from ipbook.training import TrainingError

Network = Callable[[Tensor], Tensor]

# Rows of Df count as dependent if, scaled to length one, they have a singular value below this.
RANK_TOLERANCE = 1e-6


def log_jacobian(network: Network, x: Any, *, jitter: float = 0.0) -> Tensor:
    """Return log J = ½ log det(Df Dfᵀ + jitter · I) for each example in the batch `x`, in nats.

    `network` is any torch module or function that gives each example no more outputs than inputs.
    It is used in the mode it is in, and left unchanged. In training mode, Df is taken under one
    draw of the dropout masks, and BatchNorm's batch statistics count as constants with respect to
    `x` but not to the weights. The result can be differentiated with respect to the weights; use
    `torch.no_grad()` to save memory when that is not needed. If Df lacks full rank, so that log J
    is minus infinity, a ValueError says so.

    >>> log_jacobian(lambda x: x @ torch.tensor([[1.0], [2.0], [2.0]]), torch.ones(2, 3)).exp()
    tensor([3., 3.])
    """
    x = as_input(network, x)
    differentiable = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        with torch.set_grad_enabled(differentiable), _Recording() as recording:
            _without_side_effects(network, x.clone())
        leaf, z = recording.replay(network, x)
        if _pull_back(leaf, z[0], torch.ones_like(z[0]).cumsum(0))[1:].abs().sum() > 0:
            raise ValueError(
                "The network's output for one example depends on the others in its batch, so it "
                "has no Jacobian of its own. Put examples on the first axis, and mix them only "
                "through BatchNorm."
            )
        derivative = _derivative(leaf, z, differentiable)
    return _log_determinant(_factor(derivative, jitter)).to(z.dtype)


def forward_with_log_jacobian(
    network: Network, x: Tensor, subsample: int | None, probe: bool, jitter: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Run a training pass, and return its outputs and log J of the first `subsample` examples.

    The default is one example in r. With `probe`, the value of log J is still exact, but its
    gradient is a cheaper, unbiased estimate.
    """
    with _Recording() as recording:
        outputs = network(x)
    count = subsample or math.ceil(len(x) / outputs[0].numel())
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        leaf, z = recording.replay(network, x[:count])
        derivative = _derivative(leaf, z, differentiable and not probe)
    factor = _factor(derivative, jitter)
    log_j = _log_determinant(factor).to(z.dtype)
    if not (probe and differentiable):
        return outputs, log_j
    # With Df Dfᵀ = R Rᵀ, draw random signs s, and hold u = R⁻ᵀs and v = Dfᵀu constant. On average,
    # the gradient of uᵀ Df v is then tr((Df Dfᵀ)⁻¹ dDf Dfᵀ), which is the gradient of log J.
    u = torch.linalg.solve_triangular(factor, _signs(z)[:, None].double(), upper=False, left=False)
    u = u.to(z.dtype)
    slope = torch.linalg.vecdot(_pull_back(leaf, z, u[:, 0], True), (u @ derivative)[:, 0])
    return outputs, log_j + (slope - slope.detach())


def conserved_information(network: Network, x: Any, log_density: Callable[..., Tensor]) -> float:
    """Estimate C(X, f(X)) = h(f(X)) − E[log J], in nats, from a sample `x` of X.

    `log_density` gives the log-density of each output. With the true density of f(X) the estimate
    is unbiased; with any other it is too high on average. Put the network in evaluation mode.
    """
    x = as_input(network, x)
    with torch.no_grad():
        log_j = log_jacobian(network, x)
        return float(-log_density(_without_side_effects(network, x.clone())).mean() - log_j.mean())


def as_input(network: Network, x: Any) -> Tensor:
    """Return a batch of finite numbers as a tensor of the network's type, on its device."""
    x = x if isinstance(x, Tensor) else torch.tensor(as_array(x).copy())
    if x.ndim < 2 or len(x) == 0:
        raise ValueError(
            f"The inputs have shape {tuple(x.shape)}. Give a batch of one or more examples along "
            "the first axis; for a single example, pass x[None]."
        )
    if not x.isfinite().all():
        raise ValueError("The inputs contain NaN or infinity. Fill in or drop those examples.")
    weight = next(network.parameters(), None) if isinstance(network, nn.Module) else None
    if weight is not None:
        return x.to(weight)
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def _without_side_effects(network: Network, x: Tensor) -> Tensor:
    """Return `network(x)`, leaving running averages and other buffers as they were."""
    if not isinstance(network, nn.Module):
        return network(x)
    copies = {name: buffer.clone() for name, buffer in network.named_buffers()}
    return torch.func.functional_call(network, copies, x) if copies else network(x)


def _pull_back(leaf: Tensor, z: Tensor, u: Tensor, differentiable: bool = False) -> Tensor:
    """Return uᵀ Df for each example."""
    (rows,) = torch.autograd.grad(z, leaf, u, retain_graph=True, create_graph=differentiable)
    return rows.flatten(1)


def _derivative(leaf: Tensor, z: Tensor, differentiable: bool) -> Tensor:
    """Return Df, examples × outputs × inputs, by one backward pass for each output."""
    units = torch.eye(z.shape[1]).to(z)[:, None].expand(-1, len(z), -1)
    at_once = max(1, 512 // len(z))  # bounds the memory
    passes = torch.vmap(
        lambda u: _pull_back(leaf, z, u, differentiable),
        chunk_size=at_once if at_once < len(units) else None,
    )
    with warnings.catch_warnings():  # Some layers, such as LSTM, make vmap fall back on a loop.
        warnings.filterwarnings("ignore", "There is a performance drop")
        return passes(units).transpose(0, 1)


def _factor(derivative: Tensor, jitter: float) -> Tensor:
    """Return the lower-triangular R, in double precision, for which R Rᵀ = Df Dfᵀ + jitter · I."""
    if not 0 <= jitter < math.inf:
        raise ValueError(f"jitter is {jitter}. Give zero or a small positive number.")
    rows = derivative.double()
    gram = rows @ rows.mT
    if not gram.isfinite().all():
        raise TrainingError(
            "The network's Jacobian is not finite. Standardise the inputs, or lower the learning "
            "rate."
        )
    factor, failed = torch.linalg.cholesky_ex(gram + jitter * torch.eye(gram.shape[1]).to(gram))
    unit_rows = (factor / factor.norm(dim=2, keepdim=True)).detach().nan_to_num(0, 0, 0)
    if (flat := (failed > 0) | (torch.linalg.svdvals(unit_rows)[:, -1] < RANK_TOLERANCE)).any():
        raise TrainingError(
            f"The Jacobian is rank-deficient at {int(flat.sum())} of {len(flat)} examples, so "
            f"log J is minus infinity. Every layer needs at least {rows.shape[1]} active units: "
            "widen the network, use fewer outputs or ELU in place of ReLU, or set jitter=1e-6."
        )
    return factor


def _log_determinant(factor: Tensor) -> Tensor:
    return factor.diagonal(dim1=1, dim2=2).log().sum(1)


def _signs(like: Tensor) -> Tensor:
    return 2 * torch.randint_like(like, 2) - 1


class _Recording(TorchFunctionMode):
    """Notes the batch statistics and dropout masks of the pass made inside its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[Any] = []
        self.replaying = False

    def replay(self, network: Network, x: Tensor) -> tuple[Tensor, Tensor]:
        """Repeat the pass, once, for its first rows `x`. Return them as a leaf, and the outputs."""
        leaf, self.replaying = x.detach().clone().requires_grad_(), True
        with self:
            z = _without_side_effects(network, leaf.clone())
        if z.shape[:1] != x.shape[:1] or z[0].numel() > x[0].numel():
            raise ValueError(
                f"The network maps shape {tuple(x.shape)} to {tuple(z.shape)}. For log J it must "
                "give one row for each example, with no more outputs than inputs."
            )
        if not z.requires_grad:
            raise ValueError("The outputs are detached from the inputs. Use differentiable layers.")
        return leaf, z.reshape(len(x), -1)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm and kwargs["training"]:
            return self._batch_norm(*args, **kwargs)
        if func in (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d) and kwargs["training"]:
            (x,) = args
            if self.replaying:
                return x * self.notes.pop(0)[tuple(map(slice, x.shape))]
            self.notes.append(func(torch.ones_like(x), **kwargs))
            return x * self.notes[-1]
        return func(*args, **(kwargs or {}))

    def _batch_norm(
        self, x: Tensor, *running: Any, weight: Tensor | None, bias: Tensor | None, **options: Any
    ) -> Tensor:
        if self.replaying:
            mean, scale = self.notes.pop(0)
            scale = scale if weight is None else scale * weight
            shift = -mean * scale if bias is None else bias - mean * scale
            shape = -1, *[1] * (x.ndim - 2)
            return torch.addcmul(shift.reshape(shape), x, scale.reshape(shape))
        if x.numel() == x.shape[1]:
            raise ValueError(
                "BatchNorm in training mode needs more than one example. Give a larger batch, "
                "or call network.eval()."
            )
        y, mean, scale = torch.native_batch_norm(x, weight, bias, *running, **options)
        self.notes.append(_Statistics.apply(x, mean.detach(), scale.detach()))
        return y


class _Statistics(torch.autograd.Function):
    """Gives derivatives to the mean and 1 / standard deviation that BatchNorm has just computed.

    Computing them again with `torch.var_mean` would make a training step a fifth slower.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, mean, scale)
        return mean.clone(), scale.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_mean: Tensor, by_scale: Tensor) -> tuple[Tensor, None, None]:
        x, mean, scale = ctx.saved_tensors
        count = x.numel() / len(mean)
        slope = -by_scale * scale**3 / count
        offset = by_mean / count - slope * mean
        # slope · x + offset, by the quickest kernel there is for it.
        standard = torch.zeros_like(mean), torch.ones_like(mean)
        return torch.native_batch_norm(x, slope, offset, *standard, False, 0.0, 0.0)[0], None, None
