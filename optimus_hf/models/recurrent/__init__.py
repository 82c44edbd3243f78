"""The LSTM sentence VAE and the character CVAE."""
