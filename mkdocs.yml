site_name: kaiten
site_description: Define-by-run autograd on NumPy and Numba
use_directory_urls: false # so that site/index.html works without a server

nav:
  - Home: index.md
  - Learning:
      - Tutorial: tutorial.md
      - The course: course.md
      - Seeing inside: notebooks.md
      - How the tape works: tape.md
      - In a browser: browser.md
      - Examples: examples.md
  - From PyTorch:
      - Running PyTorch programs: torch.md
      - Coming from PyTorch: from-pytorch.md
  - NumPy and SciPy:
      - NumPy code: numpy.md
      - SciPy code: scipy.md
      - vmap and Jacobians: vmap.md
      - Awkward gradients: gradients.md
      - List of NumPy functions: numpy-functions.md
      - List of SciPy functions: scipy-functions.md
  - Training models:
      - Layers: layers.md
      - Training: training.md
      - Data and pictures: data.md
      - Random numbers: distributions.md
      - Checkpoints: checkpoints.md
      - Compiling: compile.md
      - Several processes: distributed.md
  - Caffe and model files:
      - Caffe models: caffe.md
      - Classic layers: classic-layers.md
      - Tracing and ONNX: onnx.md
      - K210: kmodel.md
  - Project:
      - Limits and comparisons: limits.md
      - Performance: performance.md
      - Compatibility: compatibility.md
      - Contributing: contributing.md
  - API reference: # docs/hooks.py writes each of these from the module that it is named after
      - reference/kaiten.md
      - reference/kaiten.functions.md
      - reference/kaiten.nn.md
      - reference/kaiten.nn.init.md
      - reference/kaiten.nn.utils.md
      - reference/kaiten.nn.utils.rnn.md
      - reference/kaiten.nn.utils.parametrize.md
      - reference/kaiten.nn.utils.parametrizations.md
      - reference/kaiten.optimizers.md
      - reference/kaiten.random.md
      - reference/kaiten.distributions.md
      - reference/kaiten.data.md
      - reference/kaiten.vision.md
      - reference/kaiten.vision.transforms.md
      - reference/kaiten.distributed.md
      - reference/kaiten.plot.md
      - reference/kaiten.formats.caffe.md
      - reference/kaiten.formats.onnx.md
      - reference/kaiten.formats.kmodel.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

exclude_docs: |
  /*.py
  __pycache__/

validation:
  omitted_files: warn
  anchors: warn

hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            extensions: [docs/hooks.py:Docstrings]
            merge_init_into_class: true
            separate_signature: true
            line_length: 72
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
