from .api import Anonymizer as Anonymizer
from .data.prepare import prepare as prepare
from .errors import AudioError as AudioError
from .errors import DoubtfulResult as DoubtfulResult
from .errors import TrainingDiverged as TrainingDiverged
from .errors import UsageError as UsageError
from .errors import VpjaxError as VpjaxError
from .errors import WeakSystem as WeakSystem
from .errors import WeightsError as WeightsError
from .evaluation.run import evaluate as evaluate
from .evaluation.score import score as score
from .inference.conversion import VoiceConverter as VoiceConverter
from .inference.pitch import F0Predictor as F0Predictor
from .inference.speaker import SpeakerModel as SpeakerModel
from .inference.speaking import TextToSpeech as TextToSpeech
from .inference.transcriber import Transcriber as Transcriber
from .inference.vocoder import Frames as Frames
from .inference.vocoder import Vocoder as Vocoder
from .model_loading import load_model as load_model
from .training.pools import build_pool as build_pool
from .training.run import train as train
from .voices.gan import EmbeddingGenerator as EmbeddingGenerator
from .voices.pool import SpeakerPool as SpeakerPool

__version__: str
