# yaml-language-server: $schema=suite.schema.json
# Training and serving large models, with random weights. Each sizes itself for the device.
# No whole model reaches a bare matmul's share of the peak, so each has its own warn_below.

_llm:
  definition: ../benchmarks/llm
  libraries: [../benchmarks/torchkit, ../benchmarks/gpukit]
  install_group: llm
  indexes:
    cpu: https://download.pytorch.org/whl/cpu
    rocm: https://download.pytorch.org/whl/rocm6.4
  optional_indexes: [cpu]  # the usual build is larger, and runs on CPUs too
  plan: {method: per_gpu, numa: true}
  max_duration: 900
  weight: 0  # their sizes differ between GPUs, so a score would compare unlike work

_model:
  inherits: _llm
  of_peak: {of: bf16, metric: model_flops, warn_below: 10%}

llama-train:
  inherits: _model
  main: train.py
  tags: [training]

llama-fsdp:
  inherits: llama-train
  tags: [distributed]
  plan: {method: njobs}
  torchrun: true

llama-fsdp-nodes:
  inherits: llama-fsdp
  num_machines: 2
  may_skip: true
  plan: {numa: false}

llama-lora:
  inherits: _model
  main: lora.py
  tags: [training]

attention:
  inherits: _model
  main: attention.py
  of_peak: {metric: rate}

llama-prefill:
  inherits: _model
  main: serve.py
  argv: {--phase: prefill}
  tags: [inference]

llama-decode:
  inherits: _model
  main: serve.py
  argv: {--phase: decode}
  tags: [inference]
  of_peak: {of: memory, metric: bandwidth}

dit-train:
  inherits: _model
  main: diffusion.py
  tags: [training]

checkpoint:
  inherits: _llm
  main: checkpoint.py
  tags: [distributed, io]
  plan: {method: njobs}
  torchrun: true
  metrics:
    save: {given: save, units: GB/s}
    load: {given: load, units: GB/s}
