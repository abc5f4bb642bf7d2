"""The clean-up that every model gets once its input shapes are fixed."""

import onnx_ir as ir

from edgekit.graph.absorb import INTO_LAYERS, INTO_NEXT_LAYER
from edgekit.graph.edit import tidy
from edgekit.graph.fold import fold_constants
from edgekit.graph.normalise import NORMAL_FORM
from edgekit.graph.rewrite import rewrite
from edgekit.graph.tokens import TOKENS


def clean(model: ir.Model) -> None:
    """Fold constants, infer shapes, and bring the graph to the form that the passes expect."""
    tidy(model)
    fold_constants(model)
    rewrite(model, NORMAL_FORM)
    rewrite(model, (*NORMAL_FORM, *TOKENS))
    rewrite(model, (*NORMAL_FORM, *INTO_LAYERS))
    rewrite(model, (*NORMAL_FORM, *INTO_LAYERS, *INTO_NEXT_LAYER))
