"""Mends the bad rows of a batch, or says that they must be dropped. Every store's repair asks here."""
