/* A GenTL producer that forwards every call to producer.py. The arguments that it uses are integers
 * or pointers among the first six, so one signature suffices on a 64-bit machine. */
#include <stdint.h>

typedef int32_t Handler(const char *, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                        uintptr_t);
static Handler *handler;

void set_handler(Handler *new_handler) { handler = new_handler; }

#define FORWARD(name)                                                                              \
    int32_t name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) { \
        return handler ? handler(#name, a, b, c, d, e, f) : -1002; /* GC_ERR_NOT_INITIALIZED */     \
    }

FORWARD(GCGetInfo) FORWARD(GCGetLastError) FORWARD(GCInitLib) FORWARD(GCCloseLib)
FORWARD(GCReadPort) FORWARD(GCWritePort) FORWARD(GCGetPortURL) FORWARD(GCGetPortInfo)
FORWARD(GCRegisterEvent) FORWARD(GCUnregisterEvent) FORWARD(GCGetNumPortURLs)
FORWARD(GCGetPortURLInfo) FORWARD(GCReadPortStacked) FORWARD(GCWritePortStacked)
FORWARD(EventGetData) FORWARD(EventGetDataInfo) FORWARD(EventGetInfo) FORWARD(EventFlush)
FORWARD(EventKill) FORWARD(TLOpen) FORWARD(TLClose) FORWARD(TLGetInfo) FORWARD(TLGetNumInterfaces)
FORWARD(TLGetInterfaceID) FORWARD(TLGetInterfaceInfo) FORWARD(TLOpenInterface)
FORWARD(TLUpdateInterfaceList) FORWARD(IFClose) FORWARD(IFGetInfo) FORWARD(IFGetNumDevices)
FORWARD(IFGetDeviceID) FORWARD(IFUpdateDeviceList) FORWARD(IFGetDeviceInfo) FORWARD(IFOpenDevice)
FORWARD(IFGetParentTL) FORWARD(DevGetPort) FORWARD(DevGetNumDataStreams) FORWARD(DevGetDataStreamID)
FORWARD(DevOpenDataStream) FORWARD(DevGetInfo) FORWARD(DevClose) FORWARD(DevGetParentIF)
FORWARD(DSAnnounceBuffer) FORWARD(DSAllocAndAnnounceBuffer) FORWARD(DSFlushQueue)
FORWARD(DSStartAcquisition) FORWARD(DSStopAcquisition) FORWARD(DSGetInfo) FORWARD(DSGetBufferID)
FORWARD(DSClose) FORWARD(DSRevokeBuffer) FORWARD(DSQueueBuffer) FORWARD(DSGetBufferInfo)
FORWARD(DSGetBufferChunkData) FORWARD(DSGetParentDev) FORWARD(DSGetNumBufferParts)
FORWARD(DSGetBufferPartInfo) FORWARD(DSAnnounceCompositeBuffer) FORWARD(DSGetNumFlows)
FORWARD(DSGetFlowInfo) FORWARD(DSGetNumBufferSegments) FORWARD(DSGetBufferSegmentInfo)
