"""The mathematics of the latent space."""
