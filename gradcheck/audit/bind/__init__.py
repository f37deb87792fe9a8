"""Find the networks in a submission's code, and make each one a Subject."""
