"""A trained model in other libraries: scikit-learn and sentence-transformers."""
