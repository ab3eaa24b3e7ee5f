"""From a model and typical pictures to an Int8Model. `quantize.py` has the steps in their order."""
