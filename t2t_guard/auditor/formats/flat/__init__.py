"""Ids laid end to end: NumPy arrays, llm.c, nanoGPT, OLMo, Dolma and datatrove."""
