"""The JAX oracle and the framework bridges: the only place that imports JAX or torch."""
