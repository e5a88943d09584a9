"""Workflows that skip work on data like some seen before. docs/similarity.md is the manual."""

from hybridray.similarity.signatures import Correlation, Cosine, Haar, MinHash, PerceptualHash, Signature

__all__ = ["Correlation", "Cosine", "Haar", "MinHash", "PerceptualHash", "Signature"]
