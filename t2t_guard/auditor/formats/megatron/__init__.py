"""The `.bin` and `.idx` pairs of Megatron and fairseq."""
