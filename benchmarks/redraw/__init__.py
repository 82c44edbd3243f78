"""Tables and plots from saved results."""
