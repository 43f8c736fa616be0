"""Runs a program in Paddle and in pirc, and compares the two."""
