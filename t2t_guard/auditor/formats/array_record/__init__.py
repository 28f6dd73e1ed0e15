"""ArrayRecord files of tf.train.Example."""
