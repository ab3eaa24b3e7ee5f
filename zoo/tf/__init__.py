"""The TensorFlow backend. Importing it lets Keras load files that hold a layer of ours."""

from zoo.tf import layers as _layers  # noqa: F401
