"""The public names of ``ridgelight_recognition.baselines``, which a station does not load."""

from ridgelight_recognition.baselines.local_histograms import block_features as block_features
from ridgelight_recognition.baselines.local_histograms import lh_st as lh_st
from ridgelight_recognition.baselines.local_histograms import lh_stcc as lh_stcc
from ridgelight_recognition.baselines.mdcr import Mdcr as Mdcr
from ridgelight_recognition.baselines.snd import published_scores as published_scores
