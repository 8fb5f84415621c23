"""The public names of ``ridgelight_recognition``."""

from ridgelight_recognition.comparison.agreement_map import agreement_picture as agreement_picture
from ridgelight_recognition.comparison.block_snd.template import make_template as make_template
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR as DEFAULT_COMPARATOR
from ridgelight_recognition.decision.recognition import decide as decide
from ridgelight_recognition.decision.result import Decision as Decision
from ridgelight_recognition.decision.threshold_fitting import fit_thresholds as fit_thresholds
from ridgelight_recognition.decision.thresholds import Thresholds as Thresholds
from ridgelight_recognition.features.snd import snd_codes as snd_codes
from ridgelight_recognition.features.surface_types import surface_types as surface_types
from ridgelight_recognition.methods.registry import create_method as create_method
from ridgelight_recognition.methods.registry import method_named as method_named
from ridgelight_recognition.parameters import SndSearch as SndSearch
from ridgelight_recognition.protocols import CandidateIndex as CandidateIndex
from ridgelight_recognition.protocols import Comparator as Comparator
from ridgelight_recognition.protocols import DictionaryComparator as DictionaryComparator
from ridgelight_recognition.roi import Roi as Roi
from ridgelight_recognition.search.index import Index as Index
from ridgelight_recognition.traits import TRAITS as TRAITS
from ridgelight_recognition.traits import TraitSpec as TraitSpec
