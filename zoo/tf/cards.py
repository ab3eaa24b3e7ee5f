"""The graphics cards, as TensorFlow sees them. Nothing here takes a card's memory."""

import tensorflow as tf


def count_cards() -> int:
    return len(tf.config.list_physical_devices("GPU"))


def name_device() -> str:
    """TensorFlow computes on the first card that is visible to it."""
    visible = tf.config.get_visible_devices("GPU")
    if not visible:
        return "CPU"
    card = visible[0]
    number = card.name.rpartition(":")[2]
    model = tf.config.experimental.get_device_details(card).get("device_name")
    return f"GPU {number}, {model}" if model else f"GPU {number}"
