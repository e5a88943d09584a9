"""Four whole pipelines with real models, and one with none, each as a program for every engine."""
