"""What the standard suite's PyTorch benchmarks share."""
