identity:
  definition: ./planted
  plan: {method: per_gpu}

too-large:
  inherits: identity
  argv: [--too-large]

afterwards:
  inherits: identity

nothing:
  command: ["true"]

queued:
  inherits: identity
  main: queued.py
  voir: {options: {interval: 10}}
