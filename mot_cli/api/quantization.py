"""Quantization. Importing this imports ONNX; only a call of `qat` or `why_no_qat` imports torch."""

from ..compression.quantization.execution import Execution, execution
from ..compression.quantization.mixed import mixtures
from ..compression.quantization.ptq import Quantization, assembled, ptq, requantize
from ..contracts.compressor import Job
from ..core.errors import MotError
from ..core.extras import require_extra
from ..core.model import Model

__all__ = ["Execution", "Quantization", "assembled", "execution", "mixtures", "ptq", "qat", "requantize", "why_no_qat"]


def qat(job: Job, start: Quantization, steps: int) -> Quantization:
    """Fine-tune a quantization through fake quantization, on the job's labels or else its teacher."""
    require_extra("train", "quantization-aware training")
    from ..compression.quantization.qat import train

    return train(job, start, steps)


def why_no_qat(model: Model) -> str | None:
    """What keeps `qat` from running on this model: a missing extra, or an operator that training lacks."""
    try:
        require_extra("train", "it")
        from ..training.network import check_trainable

        check_trainable(model)
    except MotError as error:
        return str(error)
    return None
