"""TFRecord files of tf.train.Example or SequenceExample."""
