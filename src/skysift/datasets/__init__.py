"""Labelled datasets: their layouts, reading, conversion and splitting."""
