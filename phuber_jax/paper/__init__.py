"""The paper's experiments, built on the public `fit`, `sweep` and `cross_validate`."""
