"""The public names of ``ridgelight_core``."""

from ridgelight_core.errors import DeviceError as DeviceError
from ridgelight_core.errors import InputError as InputError
from ridgelight_core.errors import Retake as Retake
from ridgelight_core.errors import RidgelightError as RidgelightError
