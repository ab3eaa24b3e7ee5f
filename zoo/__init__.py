"""twinzoo: vision models described once, and built natively for TensorFlow and PaddlePaddle.

`__init__.pyi` lists the public names. Each is imported on first use, so that `import zoo` costs nothing.
"""

import importlib

__version__ = "0.2.0"

_BACKENDS = ("paddle", "tf")


def __getattr__(name: str) -> object:
    if name in _BACKENDS:
        importlib.import_module("zoo.backends.lookup").load(name)  # explains a framework that is missing
        return importlib.import_module(f"zoo.{name}")
    import lazy_loader

    import_name, _, public_names = lazy_loader.attach_stub(__name__, __file__)
    value = public_names if name == "__all__" else import_name(name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_BACKENDS]
