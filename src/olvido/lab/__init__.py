"""Research code: benchmarks, the demo, baselines and the notes environment. The product does not import it."""
