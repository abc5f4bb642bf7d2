"""The board's half of a measurement. A supervisor samples the sensors; its child process runs the model."""
