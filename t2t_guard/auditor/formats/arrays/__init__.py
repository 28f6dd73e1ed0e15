"""Arrays with names: `.npy`, `.npz`, `.pt` and `.safetensors`."""
