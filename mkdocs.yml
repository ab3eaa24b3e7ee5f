site_name: twinzoo
site_description: Vision models that compute the same on TensorFlow and PaddlePaddle
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/site_hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette: {primary: teal}
extra_css: [site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn
not_in_nav: examples/

nav:
  - Home: index.md
  - install.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/own-model.md
      - how-to/switch-frameworks.md
      - how-to/detect.md
      - how-to/segment.md
      - how-to/search.md
      - how-to/own-loop.md
      - how-to/ship.md
      - how-to/gpus.md
      - how-to/coming-from.md
  - Data and training:
      - topics/data.md
      - topics/masks.md
      - topics/training.md
      - topics/augmentation.md
      - topics/own-code.md
      - topics/evaluation.md
  - Tasks:
      - topics/multi-label.md
      - topics/regression.md
      - topics/detection.md
      - topics/detr.md
      - topics/segmentation.md
      - topics/embeddings.md
  - Models:
      - topics/models.md
      - topics/weights.md
      - topics/converting.md
      - topics/native-models.md
      - topics/extending.md
  - Importing:
      - topics/importing.md
      - topics/onnx-models.md
      - topics/paddle-models.md
      - topics/keras-models.md
      - topics/imported-detectors.md
  - Running and shipping:
      - topics/inference.md
      - topics/export.md
      - topics/int8.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/recipe.md
      - reference/catalog.md
      - environment.md
  - The project:
      - performance.md
      - limits.md
      - compatibility.md
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
