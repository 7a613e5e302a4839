"""Turns a container image into a folder. Every byte of the image is untrusted, and none of it is run here."""
