"""Tell whether hand-written backprop is right."""
