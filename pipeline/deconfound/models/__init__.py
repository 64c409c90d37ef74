"""Language models and the encoder. Heavy libraries load only when a model does."""
