from .api import build as build
from .api import describe as describe
from .api import get_weights as get_weights
from .api import load as load
from .api import load_weights as load_weights
from .api import save as save
from .base.errors import ZooError as ZooError
from .base.process import tune_cpu as tune_cpu
from .conversion.convert import convert as convert
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.inspection import inspect_data as inspect_data
from .exporting.export import export as export
from .graph.builder import Builder as Builder
from .graph.spec import ModelSpec as ModelSpec
from .graph.spec import Preprocessing as Preprocessing
from .inference.drawing import draw as draw
from .inference.predictor import Predictor as Predictor
from .inference.verify import verify as verify
from .registry import list_models as list_models
from .registry import register as register
from .training.bench import bench as bench
from .training.run import train as train

__version__: str
