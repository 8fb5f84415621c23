"""The public names of ``ridgelight_acquisition``."""

from ridgelight_acquisition.camera_model import CameraModel as CameraModel
from ridgelight_acquisition.protocols import Camera as Camera
from ridgelight_acquisition.protocols import Frame as Frame
from ridgelight_acquisition.protocols import FrameSyncError as FrameSyncError
from ridgelight_acquisition.protocols import LightRing as LightRing
from ridgelight_acquisition.rig import Rig as Rig
from ridgelight_acquisition.scan import DARK as DARK
from ridgelight_acquisition.scan import Scan as Scan
from ridgelight_acquisition.scanner import Scanner as Scanner
from ridgelight_acquisition.session_io import load_session as load_session
from ridgelight_acquisition.session_io import save_session as save_session
