"""A hospital: read data, preprocess, resample, train, evaluate, contribute and open."""
