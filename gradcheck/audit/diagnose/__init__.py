"""From a failure to its line, its cause and a fix. `faults.diagnose` is the way in."""
