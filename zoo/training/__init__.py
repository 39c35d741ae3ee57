"""The one torch training loop, with its schedules, checkpoints and progress."""
