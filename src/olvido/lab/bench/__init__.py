"""Benchmarks. Each returns a report: its settings, the hardware, and `results` by arm and metric."""
