"""Dialogue responses (SpaceFusion) and stylised responses (StyleFusion)."""
