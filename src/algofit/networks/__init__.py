"""Model inference in operations that NumPy and PyTorch share, and the training data types."""
