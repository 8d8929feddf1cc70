# An older libtorch, for `./run test-older`. It needs no Python.
channels:
  - conda-forge
dependencies:
  - libtorch 2.13.* cpu*
