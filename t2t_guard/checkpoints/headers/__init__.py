"""One reader for each kind of weights file. Each gives the tensors' shapes, and reads no weights."""
