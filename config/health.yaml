# yaml-language-server: $schema=suite.schema.json
# Each part of a GPU node by itself, for `bench nodes`. It downloads nothing but its packages.

_health:
  definition: ../benchmarks/health
  libraries: [../benchmarks/torchkit, ../benchmarks/gpukit]
  install_group: health
  indexes:
    cpu: https://download.pytorch.org/whl/cpu
    rocm: https://download.pytorch.org/whl/rocm6.4
  optional_indexes: [cpu]  # the usual build is larger, and runs on CPUs too
  plan: {method: per_gpu, numa: true}
  max_duration: 300
  weight: 0  # a mean of these would hide the one that is wrong

_matmul-peak:
  inherits: _health
  main: matmul.py
  group: matmul-peak
  tags: [compute]
  metrics:
    matmul: {given: matmul, reduce: median, units: TFLOP/s}

matmul-peak-fp32:
  inherits: _matmul-peak
  argv: {--precision: fp32}
  of_peak: fp32

matmul-peak-tf32:
  inherits: _matmul-peak
  argv: {--precision: tf32}
  of_peak: tf32
  requires: {arch: cuda}
  may_skip: true

matmul-peak-fp16:
  inherits: _matmul-peak
  argv: {--precision: fp16}
  of_peak: fp16
  requires: {gpus: 1}
  may_skip: true

matmul-peak-bf16:
  inherits: _matmul-peak
  argv: {--precision: bf16}
  of_peak: bf16
  may_skip: true

matmul-peak-fp8:
  inherits: _matmul-peak
  argv: {--precision: fp8}
  of_peak: fp8
  requires: {gpus: 1}
  may_skip: true

device-memory:
  inherits: _health
  main: device_memory.py
  tags: [bandwidth]
  of_peak: memory

host-copy:
  inherits: _health
  main: host_copy.py
  tags: [bandwidth]
  requires: {gpus: 1}
  may_skip: true
  metrics:
    to_device: {given: to_device, units: GB/s}
    to_host: {given: to_host, units: GB/s}

peer-copy:
  inherits: _health
  main: peer_copy.py
  tags: [bandwidth]
  plan: {method: njobs}
  requires: {gpus: 2}
  may_skip: true
  metrics:
    slowest_pair: {given: slowest_pair, units: GB/s}

launch-latency:
  inherits: _health
  main: launch_latency.py
  requires: {gpus: 1}
  may_skip: true
  metrics:
    launch: {given: launch, reduce: median, units: us}
    round_trip: {given: round_trip, reduce: median, units: us}

collectives:
  inherits: _health
  main: collectives.py
  tags: [distributed]
  plan: {method: njobs}
  torchrun: true
  may_skip: true  # with one device
  metrics:
    all_reduce: {given: all_reduce, units: GB/s}
    all_gather: {given: all_gather, units: GB/s}
    reduce_scatter: {given: reduce_scatter, units: GB/s}
    all_to_all: {given: all_to_all, units: GB/s}

collectives-pairs:
  inherits: collectives
  plan: {method: pairs, numa: false}

burn:
  inherits: _health
  main: burn.py
  tags: [compute]
  # A lasting load holds a healthy GPU at its power limit, well under its best.
  of_peak: {of: fp16, warn_below: 30%}
  thresholds: {at_end: 5%}

host-memory:
  inherits: _health
  main: host_memory.py
  tags: [host, bandwidth]
  plan: {method: njobs, gpus: false, numa: false}
  # Each thread stays by the memory that it first touched.
  env: {OMP_PROC_BIND: spread, OMP_PLACES: threads}

local-disk:
  inherits: _health
  main: local_disk.py
  tags: [host, io]
  may_skip: true  # a node may have no disk
  plan: {method: njobs, gpus: false, numa: false}
  metrics:
    read: {given: read, units: GB/s}
    write: {given: write, units: GB/s}
