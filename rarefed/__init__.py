"""Encrypted federated learning for rare outcomes."""
