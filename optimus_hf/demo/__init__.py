"""The web page of `optimus-hf demo`."""
