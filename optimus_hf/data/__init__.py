"""Where sentences come from, and how they are batched."""
