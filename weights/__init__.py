"""twinzoo's catalog of weights: one YAML file a family, and the label lists."""
