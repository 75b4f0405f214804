# yaml-language-server: $schema=suite.schema.json
# PyTorch on GPUs or CPUs. Each benchmark sizes itself for the device.
# What some machines cannot run may be skipped, and has weight 0 so that every machine gets a score.

_torch:
  install_group: torch
  libraries: [../benchmarks/torchkit]
  indexes:
    cpu: https://download.pytorch.org/whl/cpu
    rocm: https://download.pytorch.org/whl/rocm6.4
  optional_indexes: [cpu]  # the usual build is larger, and runs on CPUs too
  plan: {method: per_gpu}
  max_duration: 900

_matmul:
  inherits: _torch
  definition: ../benchmarks/matmul
  group: matmul
  tags: [compute]

matmul:
  inherits: _matmul
  argv: {--precision: fp32}
  of_peak: fp32

matmul-tf32:
  inherits: _matmul
  argv: {--precision: tf32}
  of_peak: tf32
  requires: {arch: cuda}
  weight: 0
  may_skip: true

matmul-bf16:
  inherits: _matmul
  argv: {--precision: bf16}
  of_peak: bf16
  weight: 0
  may_skip: true

matmul-fp16:
  inherits: _matmul
  argv: {--precision: fp16}
  of_peak: fp16
  requires: {gpus: 1}
  weight: 0
  may_skip: true

allreduce:
  inherits: _torch
  definition: ../benchmarks/allreduce
  plan: {method: njobs}
  torchrun: true
  tags: [distributed]
  weight: 0
  may_skip: true

_training:
  inherits: _torch
  definition: ../benchmarks/training
  tags: [training]
  sweep:
    iterations: 12
    parameters:
      --batch-size: {min: 4, max: 1024, log: true}

resnet18:
  inherits: _training
  argv: {--model: resnet18}
  tags: [vision]

resnet50:
  inherits: _training
  argv: {--model: resnet50}
  tags: [vision]

vit:
  inherits: _training
  argv: {--model: vit}
  tags: [vision]

bert:
  inherits: _training
  argv: {--model: bert}
  tags: [language]

resnet18-ddp:
  inherits: resnet18
  plan: {method: njobs}
  torchrun: true
  tags: [distributed]

gpt2-generate:
  inherits: _torch
  definition: ../benchmarks/generate
  argv: {--model: openai-community/gpt2}
  tags: [inference, language]

whisper:
  inherits: _torch
  definition: ../benchmarks/whisper
  argv: {--model: openai/whisper-base}
  tags: [inference, speech]

dataloader:
  inherits: _torch
  definition: ../benchmarks/dataloader
  plan: {method: njobs, gpus: false}
  dataset: "{data}/synthetic-images"
  tags: [io, vision]
  sweep:
    parameters:
      --workers: {min: 1, max: 64, log: true}
      --batch-size: [16, 64, 256]
