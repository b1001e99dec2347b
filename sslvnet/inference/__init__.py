"""Scoring: probabilities, uncertainty, Grad-CAM, gradability and triage."""
