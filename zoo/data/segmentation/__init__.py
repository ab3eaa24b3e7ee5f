"""From masks as people store them to class indices."""
