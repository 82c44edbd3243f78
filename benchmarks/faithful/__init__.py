"""Round trips, edits and paths on real prose."""
