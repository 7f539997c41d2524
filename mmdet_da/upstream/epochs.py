"""Heads such as TOOD's change their assigner after some epochs, and a loop that counts steps stays in epoch 0."""

from mmengine.runner import Runner

_EPOCHS = 12  # of the schedule that the zoo's settings are for


def announce_epoch(runner: Runner) -> None:
    """Tells those heads the epoch that this share of the run would be."""
    runner.message_hub.update_info('epoch', _EPOCHS * runner.iter // runner.max_iters)
