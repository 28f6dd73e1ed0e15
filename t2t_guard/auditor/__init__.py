"""Reads TFRecord files and reports bad ids and damage. Imports no framework."""
