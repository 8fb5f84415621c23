"""The public names of ``ridgelight_sim``."""

from ridgelight_sim.devices import SimulatedRig as SimulatedRig
from ridgelight_sim.environment import Background as Background
from ridgelight_sim.environment import ImagingDefects as ImagingDefects
from ridgelight_sim.presentation import Presentation as Presentation
from ridgelight_sim.staging import render_scan as render_scan
from ridgelight_sim.staging import stage as stage
from ridgelight_sim.synthetic_roi import cut_depth as cut_depth
