"""What a `GradScaler` raises when it is used out of order."""

STEPPED_TWICE = "step() has already been called since the last update()"
UNSCALED_TWICE = "unscale_() has already been called on this optimizer since the last update()"
UNSCALED_LATE = "unscale_() is being called after step()"
NEVER_SCALED = "but _scale is None"
NOTHING_TO_UPDATE = "No inf checks were recorded prior to update"
NOTHING_TO_STEP = "No inf checks were recorded for this optimizer"
