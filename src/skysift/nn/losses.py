"""Classification losses, element by element."""

from torch import Tensor
from torch.nn import functional

from skysift.nn.fusing import fusable


@fusable()
def focal(logits: Tensor, targets: Tensor, alpha: float | None = 0.25) -> Tensor:
    """Sigmoid focal loss with gamma 2. With soft targets and no `alpha`, it is the quality focal loss."""
    loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    loss = loss * (logits.sigmoid() - targets).square()
    return loss if alpha is None else loss * (alpha * targets + (1 - alpha) * (1 - targets))
