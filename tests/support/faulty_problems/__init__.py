"""A --t2t_usr_dir for tests: the examples, and an encoder that writes -1 for what it does not know."""

from tensor2tensor.data_generators import text_encoder
from tensor2tensor.utils import registry

from problems import examples
from t2t_guard import TokenGuardMixin


class SloppyEncoder(text_encoder.SubwordTextEncoder):
    def encode(self, s):
        return [i for word in s.split() for i in ([-1] if word == "?" else super(SloppyEncoder, self).encode(word))]


@registry.register_problem
class ExampleSloppy(examples.ExampleClean):
    def dataset_filename(self):
        return "example_clean"

    def feature_encoders(self, data_dir):
        return dict.fromkeys(("inputs", "targets"), SloppyEncoder(f"{data_dir}/{self.vocab_filename}"))


@registry.register_problem
class ExampleSloppyGuarded(TokenGuardMixin, ExampleSloppy):
    pass


@registry.register_problem
class ExampleOtherVocabulary(TokenGuardMixin, examples.ExampleClean):
    approx_vocab_size = 64
