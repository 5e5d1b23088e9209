"""From a log's rows to the steps that forecasters see, using only what was known at each."""

from shieldcast.attitude.prepare.preparation import Preparation
from shieldcast.attitude.prepare.steps import Fault, Steps

__all__ = ["Fault", "Preparation", "Steps"]
