# yaml-language-server: $schema=suite.schema.json
# The default suite: four CPU workloads that need no PyTorch.

_quick:
  install_group: numpy
  install_variant: cpu
  libraries: [../benchmarks/quickkit]
  max_duration: 300

gemm:
  inherits: _quick
  definition: ../benchmarks/gemm
  tags: [compute]
  argv: {--size: 1024}

memory:
  inherits: _quick
  definition: ../benchmarks/memory
  tags: [bandwidth]
  sweep:
    parameters:
      --threads: {min: 1, max: 64, log: true}

disk:
  inherits: _quick
  definition: ../benchmarks/disk
  tags: [bandwidth, io]

digits:
  inherits: _quick
  definition: ../benchmarks/digits
  install_group: sklearn
  tags: [training]
  # Its products are so small that more threads gain little, and make its speed erratic.
  env: {OMP_NUM_THREADS: 1}
  sweep:  # its own check of accuracy discards a setting that learns too little
    parameters:
      --batch-size: {min: 32, max: 2048, log: true}
      OMP_NUM_THREADS: [1, 2, 4]
