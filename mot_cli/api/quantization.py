"""Quantization. Importing this imports ONNX; only a call of `qat` imports torch."""

from ..compression.quantization.execution import Execution, execution
from ..compression.quantization.mixed import mixtures
from ..compression.quantization.ptq import Quantization, assembled, ptq, requantize
from ..contracts.compressor import Job

__all__ = ["Execution", "Quantization", "assembled", "execution", "mixtures", "ptq", "qat", "requantize"]


def qat(job: Job, start: Quantization, steps: int) -> Quantization:
    """Fine-tune a quantization through fake quantization, on the job's labels or else its teacher."""
    from ..compression.quantization.qat import train

    return train(job, start, steps)
