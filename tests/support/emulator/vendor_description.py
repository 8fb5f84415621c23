"""A vendor's GenICam description in the real GenApi, on a port backed by memory.

A description does not hold the values of read-only registers, so they are replaced by plausible
constants: every inquiry succeeds, and the sensor has fixed limits. Names, types, formulas,
selectors and the locks between features remain the vendor's. Factory defaults are unknown.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from xml.etree import ElementTree

from genicam import genapi

SENSOR_WIDTH, SENSOR_HEIGHT = 2048, 1536
_REGISTER_TAGS = ("IntReg", "MaskedIntReg", "FloatReg", "StructEntry")
_OPERAND_TAGS = ("pValue", "pVariable", "pValueIndexed", "pValueDefault")
_CONDITION_TAGS = ("pIsImplemented", "pIsAvailable", "pIsLocked")
_LIMIT_TAGS = ("Min", "Max", "Inc")
_DEFAULT_LIMITS = {"Integer": (0, 2**31 - 1, 1), "Float": (-1e9, 1e9, None)}


class MemoryPort(genapi.AbstractPort):
    def __init__(self):
        super().__init__()
        self.memory = defaultdict(int)

    def get_access_mode(self):
        return genapi.EAccessMode.RW

    def read(self, address, length):
        return bytes(self.memory[address + offset] for offset in range(length))

    def write(self, address, data):
        self.memory.update(enumerate(data, address))


class VendorCamera:
    """The GenApi `node_map` of the description at `path`, with the maximum rate `frame_rate_hz`."""

    def __init__(self, path, frame_rate_hz):
        root = _parse_description(path)
        _Description(root).replace_device_state(frame_rate_hz)
        self.feature_names = sorted({element.text for element in root.iter("pFeature")})
        self.node_map, self._port = genapi.NodeMap(), MemoryPort()
        self.node_map.load_xml_from_string(ElementTree.tostring(root, "unicode"))
        for port in root.iter("Port"):
            if port.find("ChunkID") is port.find("pChunkID") is port.find("EventID") is None:
                self.node_map.connect(self._port, port.get("Name"))
        for _ in range(2):  # An enumeration's address can depend on another enumeration.
            self._initialize_features()
        self.sensor_width, self.sensor_height = self.node_map.Width.max, self.node_map.Height.max

    def list_features(self, pattern):
        """Return the nodes of the readable features whose names match `pattern`."""
        names = filter(re.compile(pattern).fullmatch, self.feature_names)
        return list(filter(genapi.is_readable, map(self.node_map.get_node, names)))

    def _initialize_features(self):
        """Replace each zero that is no entry of its enumeration, or is a scale factor."""
        for name in self.feature_names:
            node = self.node_map.get_node(name)
            with suppress(genapi.GenericException):
                if isinstance(node, genapi.IEnumeration):
                    _initialize_enumeration(node)
                elif re.fullmatch("(Binning|Decimation)(Horizontal|Vertical)", name):
                    node.value = 1
                elif name == "ExposureTimeBaseAbs":
                    node.value = 20


def _initialize_enumeration(node):
    """Give `node` a legal value for each entry of its selector."""
    selectors = node.node.selecting_features[:1]
    selector = next((item for item in selectors if isinstance(item, genapi.IEnumeration)), None)
    for selector_value in reversed(selector.symbolics) if selector else [None]:
        with suppress(genapi.GenericException, IndexError):
            if selector:
                selector.value = selector_value
            try:
                node.get_value(True)
            except genapi.GenericException:
                node.value = node.symbolics[0]


def _parse_description(path):
    content = path.read_bytes()  # A dump may begin with a line that names the device.
    root = ElementTree.fromstring(content[content.index(b"<") : content.rindex(b">") + 1])
    namespace = root.tag[1:].partition("}")[0]
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.set("xmlns", namespace)
    return root


class _Description:
    def __init__(self, root):
        self._root = root
        self._nodes = {
            node.get("Name"): node
            for parent in (root, *root.iter("Group"), *root.iter("StructReg"))
            for node in parent
            if node.get("Name")
        }
        self._read_only_names = {
            node.get("Name")
            for register in root.iter()
            if register.tag in (*_REGISTER_TAGS[:3], "StructReg")
            for node in register.findall("StructEntry") or [register]
            if (node.findtext("AccessMode") or register.findtext("AccessMode") or "RO") == "RO"
            or re.search("Inq|_Pres$", node.get("Name"))  # Inquiry bits in a writable register.
        }
        self._list_leaves = cache(self._list_leaves)

    def replace_device_state(self, frame_rate_hz):
        limits = {
            "Width": (16, SENSOR_WIDTH, 4),
            "Height": (16, SENSOR_HEIGHT, 2),
            "Offset[XY]": (0, SENSOR_WIDTH, 4),
            "Gain(Abs)?": (0, 24, None),
            "AcquisitionFrameRate(Abs)?": (1, frame_rate_hz, None),
        }
        readings = {
            r"\w*(Resulting|Current)\w*FrameRate(Abs)?|\w*FrameRateLimit": frame_rate_hz,
            r"\w*ReadoutTime(Abs)?": 1e6 / frame_rate_hz,
            "PayloadSize": 2 * 1280 * 1024,
            "DeviceLinkSpeed": 125_000_000,
            "GevLinkSpeed": 1000,
        }
        constants = {}
        for node in list(self._root.iter()):
            name = node.get("Name", "")
            self._replace_conditions(node, constants)
            if node.tag in _DEFAULT_LIMITS:
                self._replace_limits(node, _find_value(limits, name))
            if name in self._nodes and (reading := _find_value(readings, name)):
                constants[name] = reading
        for name, value in (dict.fromkeys(self._read_only_names, 1) | constants).items():
            self._replace_by_constant(name, value)

    def _list_leaves(self, name):
        """Return the names of the nodes that store the operands of the node `name`."""
        operands = [child.text.strip() for child in self._nodes[name] if child.tag in _OPERAND_TAGS]
        return frozenset().union(*map(self._list_leaves, operands)) if operands else {name}

    def _is_register(self, name):
        return self._nodes[name].tag in _REGISTER_TAGS

    def _replace_conditions(self, node, constants):
        """Remove each condition that only the device decides, and keep those between features."""
        for condition in [child for child in node if child.tag in _CONDITION_TAGS]:
            leaves = self._list_leaves(condition.text.strip())
            read_only_leaves = leaves & self._read_only_names
            registers = set(filter(self._is_register, leaves))
            if read_only_leaves and read_only_leaves == registers:
                node.remove(condition)
            elif condition.tag == "pIsLocked":
                for name in read_only_leaves:
                    constants.setdefault(name, 0)
            else:
                formula = self._nodes[condition.text.strip()].findtext("Formula", "")
                for name in read_only_leaves:
                    is_bit_field = self._nodes[name].tag == "IntReg" and "& 0x" in formula
                    constants[name] = 0xFFFF_FFFF if is_bit_field else 1

    def _replace_limits(self, node, limits):
        for tag, value in zip(_LIMIT_TAGS, limits or _DEFAULT_LIMITS[node.tag], strict=True):
            limit = node.find(f"p{tag}")
            if limit is not None and any(map(self._is_register, self._list_leaves(limit.text))):
                limit.tag, limit.text = tag, str(value)
                if value is None:
                    node.remove(limit)

    def _replace_by_constant(self, name, value):
        node = self._nodes[name]
        is_float = node.tag in ("Float", "FloatReg", "Converter", "SwissKnife")
        constant = ElementTree.SubElement(self._root, "Float" if is_float else "Integer", Name=name)
        constant.extend(child for child in node if child.tag in _CONDITION_TAGS[:2])
        ElementTree.SubElement(constant, "ImposedAccessMode").text = "RO"
        ElementTree.SubElement(constant, "Value").text = str(value if is_float else int(value))
        node.set("Name", f"{name}_Replaced")


def _find_value(values_by_pattern, name):
    matches = (value for key, value in values_by_pattern.items() if re.fullmatch(key, name))
    return next(matches, None)
