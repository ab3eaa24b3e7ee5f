"""The Graph as ONNX, and the engines that run that. Neither framework is needed."""

import os

# These libraries report their use to their makers, some as soon as they are imported.
for _variable in ("OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"):
    os.environ.setdefault(_variable, "1")
