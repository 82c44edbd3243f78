"""The mathematics of the latent space, in plain torch."""
