//! Reads a config file into one validated pipeline.
