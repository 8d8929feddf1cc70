# Everything that ./run needs. It also serves `conda env create -f environment.yml`.
name: ftorch-optim
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch >=2.13 cpu*
  - gfortran=15  # conda-forge's pFUnit is built for this release
  - gxx=15
  - cmake
  - ninja
  - make
  - ccache
  - pkg-config
  - fypp
  - cffi
  - pybind11
  - nlohmann_json
  - numpy
  - matplotlib-base
  - scikit-build-core
  - pfunit
  - mpich
  - mpi4py
  - pytest
  - hypothesis
  - scipy
  - safetensors
  - ruff=0.16
  - mypy=1.20
  - clang-format=22
  - pip
  - pip:
      - expecttest
      - fortitude-lint==0.10.*
      - types-cffi
