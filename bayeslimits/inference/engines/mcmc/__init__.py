"""The Markov-chain engines, `ensemble` and `nuts`."""
