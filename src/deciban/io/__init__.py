"""Files and frames in, as Arrow batches; tables out. Nothing here knows of models."""
