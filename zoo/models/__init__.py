"""The families. Each is a YAML table of rows, and a module of the same name with a `Cfg` class and `describe(cfg)`.

A row holds the fields of its `Cfg`. It may also have:

- `num_classes`, `in_channels` and `input_size`, which the registry applies to the result;
- `aliases`, other names for the model;
- `like`, an earlier row whose fields it varies. Such a variant builds by its name, but is not listed;
- `presets`, the recipe presets that train it `from_scratch` and `from_weights`; and where the latter freezes the trunk,
  the one for a user who has it `unfrozen`.

A field whose metadata has `ask` changes no shape, so the user must give it for weights of unknown origin.
A backbone's metadata may have `fields`, which are the defaults for any backbone whose family has them.
`blocks.py` and `segmenters.py` are no families: they hold what several of them share.
"""
