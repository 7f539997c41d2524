# The compiled stack, as existing MMDetection users have it. `pip install .` into it adds mmdet_da.
name: mmdet_da
channels:
  - conda-forge
dependencies:
  - python=3.10
  - mmcv=2.1.0
  - mmdet
  - mmengine
  - torchvision
  - numpy<2
  - setuptools<80
  - pip
