# yaml-language-server: $schema=../suite.schema.json
# Key metrics of a Cerebras compile. Copy this entry and point it at your model's folder:
#
#   bench run --config cerebras.yaml --mode compile --use-current-env
#   bench report --key-metrics --output sheet.csv

compile-mnist:
  definition: ./mnist
  command: [python, run.py, --mode, train]
  modes:
    validate: {--validate_only: true}
    compile: {--compile_only: true}
  metrics:
    utilization:
      file: "model_dir/*/plan.json"
      key: total_utilization
      better: higher
      modes: [compile]
    cycles:
      file: "model_dir/*/deltat_estimate.json"
      key: estimated_deltat
      units: cycles
      better: lower
      modes: [compile]
  dataset: "{data}/mnist"
  dataset_samples: 60000
  max_batch_size: 256
  expect:
    utilization: {min: 0.05}
