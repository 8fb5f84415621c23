"""The GenTL functions behind producer.c. Names and numeric IDs follow the GenTL standard.

Handles: 1 is the system, 2 the interface, and camera ``i`` has ``10 * (i + 1)`` plus ``DEVICE``,
``REMOTE``, ``STREAM`` or ``EVENT``. A buffer's handle is its address.
"""

import ctypes
import os
import struct
import traceback

from tests.support.emulator import toolchain
from tests.support.emulator.node_map import create_device_xml

DEVICE, REMOTE, STREAM, EVENT = range(4)
ERR_NOT_IMPLEMENTED, ERR_IN_USE, ERR_DENIED = -1003, -1004, -1005
ERR_IO, ERR_TIMEOUT, ERR_NOT_AVAILABLE = -1010, -1011, -1014
XML_ADDRESS = 0x1000_0000
_INFO_TYPE_BY_STRUCT_FORMAT = {"i": 5, "I": 6, "Q": 8, "P": 10, "?": 11, "N": 12}
_HANDLER_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, *[ctypes.c_size_t] * 6)
_MODULE_XML = create_device_xml([])


class GenTLError(Exception):
    pass


def _write_struct(address, struct_format, *values):
    if address:
        data = struct.pack(struct_format, *values)
        ctypes.memmove(address, data, len(data))


def _read_size(address):
    return ctypes.c_size_t.from_address(address).value


def _write_info(info, info_id, type_address, address, size_address):
    """Reply to an info query. `info` maps IDs to strings or to (struct format, number) pairs."""
    value = info.get(info_id & 0xFFFF_FFFF)
    if value is None:
        raise GenTLError(ERR_NOT_AVAILABLE)
    data = os.fsencode(value) + b"\0" if isinstance(value, str) else struct.pack(*value)
    _write_struct(
        type_address, "i", 1 if isinstance(value, str) else _INFO_TYPE_BY_STRUCT_FORMAT[value[0]]
    )
    _write_struct(address, f"{len(data)}s", data)
    _write_struct(size_address, "N", len(data))


class EmulatedProducer:
    def __init__(self, cameras):
        self.cameras = cameras
        self.path = toolchain.build_producer()
        self.errors = []
        self.enumeration_count = 0
        self.is_loaded = False
        self.transport_type = "Custom"
        self._enumerated_serials = []
        self._last_error = 0
        self._library = ctypes.CDLL(str(self.path))
        self._handler = _HANDLER_TYPE(self._dispatch_call)
        self._library.set_handler(self._handler)

    def close(self):
        self._library.set_handler(None)

    def _dispatch_call(self, name, *arguments):
        function = getattr(self, name.decode(), None)
        if function is None:
            return ERR_NOT_IMPLEMENTED
        try:
            function(*arguments[: function.__code__.co_argcount - 1])
        except GenTLError as error:
            self._last_error = error.args[0]
            return self._last_error
        except BaseException:
            self.errors.append(traceback.format_exc())
            return ERR_IO
        return 0

    def _get_camera(self, handle):
        """Return the camera of `handle`. Unplugging a camera invalidates its handles."""
        camera = self.cameras[handle // 10 - 1]
        if not camera.is_open:
            raise GenTLError(ERR_IO)
        return camera

    def _ignore_call(self):
        pass

    TLClose = IFClose = GCUnregisterEvent = EventKill = DSStartAcquisition = _ignore_call

    def GCInitLib(self):
        if self.is_loaded:
            raise GenTLError(ERR_IN_USE)
        self.is_loaded = True

    def GCCloseLib(self):
        self.is_loaded = False
        for camera in self.cameras:
            camera.close()

    def GCGetLastError(self, code, address, size):
        _write_struct(code, "i", self._last_error)
        _write_info({0: "emulated device error"}, 0, 0, address, size)

    def GCGetInfo(self, info_id, type_address, address, size):
        info = dict.fromkeys(range(8), "Emulated") | {4: "Custom", 6: str(self.path)}
        _write_info(
            info | {8: ("i", 0), 9: ("I", 1), 10: ("I", 5)}, info_id, type_address, address, size
        )

    def TLOpen(self, handle):
        _write_struct(handle, "P", 1)

    def TLGetInfo(self, _, info_id, type_address, address, size):
        self.GCGetInfo(info_id, type_address, address, size)

    def TLUpdateInterfaceList(self, _, changed):
        _write_struct(changed, "?", True)

    def TLGetNumInterfaces(self, _, count):
        _write_struct(count, "I", 1)

    def TLGetInterfaceID(self, _, index, address, size):
        _write_info({0: "interface"}, index, 0, address, size)

    def TLGetInterfaceInfo(self, _, name, info_id, type_address, address, size):
        self.IFGetInfo(2, info_id, type_address, address, size)

    def TLOpenInterface(self, _, name, handle):
        _write_struct(handle, "P", 2)

    def IFGetInfo(self, _, info_id, type_address, address, size):
        _write_info(
            {0: "interface", 1: "interface", 2: "Custom"}, info_id, type_address, address, size
        )

    def IFUpdateDeviceList(self, _, changed):
        self.enumeration_count += 1
        self._enumerated_serials = [camera.serial for camera in self.cameras if camera.is_connected]
        _write_struct(changed, "?", True)

    def IFGetNumDevices(self, _, count):
        _write_struct(count, "I", len(self._enumerated_serials))

    def IFGetDeviceID(self, _, index, address, size):
        _write_info(dict(enumerate(self._enumerated_serials)), index, 0, address, size)

    def _get_device_handle(self, name):
        serials = [camera.serial for camera in self.cameras]
        return 10 * (serials.index(ctypes.string_at(name).decode()) + 1)

    def IFGetDeviceInfo(self, _, name, info_id, type_address, address, size):
        self.DevGetInfo(self._get_device_handle(name), info_id, type_address, address, size)

    def IFOpenDevice(self, _, name, flags, handle):
        camera = self.cameras[self._get_device_handle(name) // 10 - 1]
        if not camera.is_connected or camera.is_open:
            raise GenTLError(ERR_DENIED if camera.is_connected else ERR_IO)
        camera.is_open = True
        _write_struct(handle, "P", self._get_device_handle(name))

    def DevGetInfo(self, handle, info_id, type_address, address, size):
        serial = self.cameras[handle // 10 - 1].serial
        info = {0: serial, 1: "Emulated", 2: "camera", 4: serial, 5: ("i", 1)}
        info[3] = self.transport_type
        _write_info(info | {7: serial, 9: ("Q", 16_000_000)}, info_id, type_address, address, size)

    def DevGetPort(self, device, handle):
        _write_struct(handle, "P", device + REMOTE)

    def DevGetNumDataStreams(self, _, count):
        _write_struct(count, "I", 1)

    def DevGetDataStreamID(self, _, index, address, size):
        _write_info({0: "stream"}, index, 0, address, size)

    def DevOpenDataStream(self, device, name, handle):
        _write_struct(handle, "P", device + STREAM)

    def DevClose(self, handle):
        self.cameras[handle // 10 - 1].close()

    def _get_xml(self, port):
        is_remote = port >= 10 and port % 10 == REMOTE
        return self._get_camera(port).node_map.xml if is_remote else _MODULE_XML

    def GCGetPortInfo(self, _, info_id, type_address, address, size):
        info = dict.fromkeys([0, 1, 2, 3, 4, 11, 12], "Device")
        _write_info(
            info | {n: ("?", n in (5, 7, 8)) for n in range(5, 11)},
            info_id,
            type_address,
            address,
            size,
        )

    def GCGetNumPortURLs(self, _, count):
        _write_struct(count, "I", 1)

    def GCGetPortURLInfo(self, port, index, info_id, type_address, address, size):
        url = f"local:features.xml;{XML_ADDRESS:x};{len(self._get_xml(port)):x}"
        _write_info(
            {0: url} | dict.fromkeys(range(1, 6), ("i", 1)), info_id, type_address, address, size
        )

    def GCReadPort(self, port, register, address, size):
        is_xml = register >= XML_ADDRESS
        data = (
            self._get_xml(port)
            if is_xml
            else self._get_camera(port).node_map.read_register(register)
        )
        ctypes.memmove(address, data, min(len(data), _read_size(size)))

    def GCWritePort(self, port, register, address, size):
        self._get_camera(port).node_map.write_register(
            register, ctypes.string_at(address, _read_size(size))
        )

    def GCRegisterEvent(self, source, event_type, handle):
        if event_type & 0xFFFF_FFFF != 1:  # Only EVENT_NEW_BUFFER is supported.
            raise GenTLError(ERR_NOT_IMPLEMENTED)
        _write_struct(handle, "P", source - STREAM + EVENT)

    def EventGetInfo(self, event, info_id, type_address, address, size):
        _write_info({0: ("i", 1), 3: ("N", 16), 4: ("N", 16)}, info_id, type_address, address, size)

    def EventGetData(self, event, address, size, timeout_ms):
        buffer = self._get_camera(event).stream.take_buffer(timeout_ms / 1000)
        if buffer is None:
            raise GenTLError(ERR_TIMEOUT)
        _write_struct(address, "PP", buffer.address, buffer.user_pointer)
        _write_struct(size, "N", 16)

    def EventFlush(self, event):
        self._get_camera(event).stream.output_queue.clear()

    def DSGetInfo(self, _, info_id, type_address, address, size):
        info = {0: "stream", 9: ("?", False), 10: "Custom", 12: ("N", 1), 13: ("N", 1)}
        _write_info(info, info_id, type_address, address, size)

    def DSAnnounceBuffer(self, stream, address, size, user_pointer, handle):
        self._get_camera(stream).stream.announce_buffer(address, size, user_pointer)
        _write_struct(handle, "P", address)

    def DSQueueBuffer(self, stream, buffer):
        self._get_camera(stream).stream.queue_buffer(buffer)

    def DSRevokeBuffer(self, stream, buffer, address, user_pointer):
        revoked = self._get_camera(stream).stream.revoke_buffer(buffer)
        _write_struct(address, "P", revoked.address)
        _write_struct(user_pointer, "P", revoked.user_pointer)

    def DSFlushQueue(self, stream):
        self._get_camera(stream).stream.flush_queues()

    def DSStopAcquisition(self, stream):
        self._get_camera(stream)

    def DSClose(self, stream):
        self.cameras[stream // 10 - 1].stream.close()

    def DSGetBufferInfo(self, stream, buffer, info_id, type_address, address, size):
        buffer = self._get_camera(stream).stream.buffers[buffer]
        info = {0: ("P", buffer.address), 1: ("N", buffer.size), 2: ("P", buffer.user_pointer)}
        _write_info(info | {8: "Custom"} | buffer.info, info_id, type_address, address, size)
