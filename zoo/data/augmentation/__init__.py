"""Changing training examples at random: by the recipe's fields, or by the user's own transform."""

from zoo.data.augmentation.builtin import Augmentation

__all__ = ["Augmentation"]
