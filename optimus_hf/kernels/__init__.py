"""Faster ways to compute what torch would compute anyway. Nothing here knows about text VAEs."""
