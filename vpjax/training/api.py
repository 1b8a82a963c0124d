"""The public names for writing a custom training task. `examples/custom_task.py` shows how they fit together."""

from vpjax.checkpoints import exports
from vpjax.training.crops import Crop, CropDataset, CropTrainConfig, locate_crop
from vpjax.training.dataset import DataSplit, Example
from vpjax.training.initialization import load_matching_variables
from vpjax.training.inputs import WaveformReader, read_padded_input
from vpjax.training.optimization import GradientUpdate, Update, make_optimizer
from vpjax.training.samples import SynthesisSample
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.training.task import Task, TrainConfig

__all__ = [
    "Batch",
    "Crop",
    "CropDataset",
    "CropTrainConfig",
    "DataSplit",
    "Example",
    "GradientUpdate",
    "SynthesisSample",
    "Task",
    "TrainConfig",
    "TrainingMesh",
    "Update",
    "WaveformReader",
    "load_export",
    "load_matching_variables",
    "locate_crop",
    "make_optimizer",
    "read_padded_input",
]

load_export = exports.load_export
