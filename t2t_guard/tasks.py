"""What a model may be trained to do."""

CAUSAL_LM, MASKED_LM, SEQ2SEQ = OF_WORDS = "causal_lm", "masked_lm", "seq2seq"
TOKEN_CLASSIFICATION, QUESTION_ANSWERING = "token_classification", "question_answering"
SEQUENCE_CLASSIFICATION, MULTIPLE_CHOICE = ONE_CLASS = "sequence_classification", "multiple_choice"
PER_TOKEN = (CAUSAL_LM, MASKED_LM, TOKEN_CLASSIFICATION)  # Their labels are as long as the ids.
TASKS = (*OF_WORDS, TOKEN_CLASSIFICATION, QUESTION_ANSWERING, *ONE_CLASS)
