"""Pictures of a run and of its latent space: numbers in, a matplotlib `Figure` out."""
