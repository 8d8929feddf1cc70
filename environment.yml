# Everything that ./run needs. It also serves `conda env create -f environment.yml`.
name: ftorch-optim
channels:
  - conda-forge
dependencies:
  - python=3.15
  - gfortran=15  # conda-forge's pFUnit is built for this release
  - gxx=15
  - cmake
  - ninja
  - make
  - ccache
  - pkg-config
  - pfunit
  - mpich
  - pip
  - pip:  # conda-forge has no torch for this Python
      - torch==2.16.*
      - cffi
      - fypp
      - matplotlib
      - mpi4py
      - nlohmann-json
      - numpy
      - pybind11
      - scikit-build-core
      - expecttest
      - hypothesis
      - pytest
      - safetensors
      - scipy
      - clang-format==23.1.*
      - fortitude-lint==0.10.*
      - mypy==2.5.*
      - ruff==0.17.*
      - types-cffi
