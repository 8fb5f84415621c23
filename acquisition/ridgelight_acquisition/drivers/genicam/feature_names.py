"""The GenICam feature names and enumeration entries that differ between vendors.

Each tuple lists alternatives in order of preference, and the first that a camera has is used. To
support a vendor's name for a feature, add it here.
"""

FeatureValue = bool | int | float | str
FeatureValues = dict[str, tuple[FeatureValue, ...]]

# Features
EXPOSURE_TIME = ("ExposureTime", "ExposureTimeAbs")
GAIN = ("Gain", "GainAbs")
RAW_GAIN = ("GainRaw",)
GAMMA_ENABLE = ("GammaEnable", "GammaEnabled")
SHUTTER_MODE = ("SensorShutterMode", "ShutterMode")
READOUT_TIME = ("SensorReadoutTime", "ReadoutTimeAbs")
RESULTING_FRAME_RATE = (
    "ResultingFrameRate",
    "AcquisitionResultingFrameRate",
    "ResultingFrameRateAbs",
    "AcquisitionFrameRateLimit",
    "CurrentAcquisitionFrameRate",
)
FRAME_RATE = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
PACKET_SIZE = ("GevSCPSPacketSize",)
THROUGHPUT_LIMIT = ("DeviceLinkThroughputLimit", "StreamBytesPerSecond")
EXPOSURE_START_DELAY = ("BslExposureStartDelay",)
LINE_DEBOUNCE_TIME = (
    "LineDebouncerTime",
    "LineDebouncerTimeAbs",
    "LineDebouncerTimeRaw",
    "LineFilterWidth",
    "InputDebounceTime",
    "TriggerDenoise",
)
TRIGGER_DELAY = ("TriggerDelay", "TriggerDelayAbs")
TRIGGER_DELAY_ENABLE = ("TriggerDelayEnabled",)
OUTPUT_SELECTOR = ("LineSelector", "SyncOutSelector")
OUTPUT_SOURCE = ("LineSource", "SyncOutSource")

# Enumeration entries
BURST_TRIGGER_SELECTORS = ("FrameBurstStart", "AcquisitionStart")
TRIGGER_SELECTORS = ("FrameStart", "ExposureStart", *BURST_TRIGGER_SELECTORS)
READY_LINE_SOURCES = ("FrameTriggerWait", "FrameTriggerReady", "TriggerReady")
OUTPUT_LINE_MODES = ("Output", "Strobe")
GAIN_SELECTORS = ("All", "AnalogAll")
GLOBAL_SHUTTER_MODES = ("Global", "GlobalShutter")
ROLLING_SHUTTER_MODES = ("Rolling", "RollingShutter")

# Groups of which every feature that a camera has is used
BURST_LENGTH_FEATURES = ("AcquisitionBurstFrameCount", "AcquisitionFrameCount")
LINK_SPEED_TO_BYTES_PER_S = {"DeviceLinkSpeed": 1.0, "GevLinkSpeed": 1e6 / 8}

READY_LINE_VALUES: FeatureValues = {
    "LineInverter": (False,),
    "SyncOutPolarity": ("Normal",),
    "StrobeEnabled": (True,),
}
"""The values that enable the selected output, without inversion."""

RAW_OUTPUT_VALUES: FeatureValues = {
    "SequencerMode": ("Off",),
    "SequenceEnable": (False,),
    "ExposureMode": ("Timed",),
    "ExposureAuto": ("Off",),
    "GainAuto": ("Off",),
    "BalanceWhiteAuto": ("Off",),
    "BlackLevelAuto": ("Off",),
    **dict.fromkeys(GAMMA_ENABLE, (False,)),
    "LUTEnable": (False,),
    "SharpeningEnable": (False,),
    "SharpnessEnable": (False,),
    "BslColorSpace": ("Off",),
    "BslColorSpaceMode": ("RGB",),
    "LightSourcePreset": ("Off",),
    "CenterX": (False,),
    "CenterY": (False,),
    "OffsetAutoCenter": ("Off",),
    "ReverseX": (False,),
    "ReverseY": (False,),
    "BinningHorizontal": (1,),
    "BinningVertical": (1,),
    "DecimationHorizontal": (1,),
    "DecimationVertical": (1,),
    "TestPattern": ("Off",),
    "ChunkModeActive": (False,),
    "AcquisitionFrameRateEnable": (False,),
    "AcquisitionMode": ("Continuous",),
}
"""The values that linear, unprocessed frames require. The features are written in this order."""

OPTIONAL_RAW_OUTPUT_VALUES: FeatureValues = {
    # Frame rate limits
    "AcquisitionFrameRateAuto": ("Off",),
    "AcquisitionFrameRateEnabled": (False,),
    "AcquisitionFrameRateMode": ("Off",),
    # Sensor modes
    "AdcBitDepth": ("Bit12", "Bit14", "Bit10"),
    "SensorBitDepth": ("Adaptive",),
    "BslSensorBitDepthMode": ("Auto",),
    "pgrHDRModeEnabled": (False,),
    "IMX174HardwareWDREnable": (False,),
    "pgrExposureCompensationAuto": ("Off",),
    # Tone curves
    "DigitalShift": (0,),
    "DigitalShiftEnable": (False,),
    "BslContrastMode": ("Linear",),
    "BslContrast": (0.0,),
    "BslBrightness": (0.0,),
    "ContrastAuto": ("Off",),
    "ContrastEnable": (False,),
    "ContrastMode": ("ContrastMode_Off",),
    # Spatial filters
    "SharpeningAuto": (False,),
    "SharpnessAuto": ("Off",),
    "Sharpness": (0,),
    "SharpnessEnabled": (False,),
    "BslSharpnessEnhancement": (1.0,),
    "BslNoiseReduction": (0.0,),
    "DenoisingEnable": (False,),
    "ConvolutionMode": ("Off",),
    "PgiMode": ("Off",),
    # Color processing
    "HueAuto": ("Off",),
    "HueEnabled": (False,),
    "SaturationAuto": ("Off",),
    "SaturationEnable": (False,),
    "SaturationEnabled": (False,),
    "ColorTransformationEnable": (False,),
    "ColorTransformationMode": ("Off",),
    # Encoding
    "TestImageSelector": ("Off",),
    "ImageCompressionMode": ("Off",),
    "pgrPixelBigEndian": (False,),
}
"""As `RAW_OUTPUT_VALUES`, for features that a camera locks or limits while they have no effect."""
