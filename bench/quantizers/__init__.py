"""Each engine's own quantiser, used as its manual advises, on a folder of .npz samples."""
