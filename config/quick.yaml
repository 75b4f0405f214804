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

disk:
  inherits: _quick
  definition: ../benchmarks/disk
  tags: [bandwidth, io]

digits:
  inherits: _quick
  definition: ../benchmarks/digits
  install_group: sklearn
  tags: [training]
