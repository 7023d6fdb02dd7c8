/* Stands in for libxrt_coreutil, with the C simulation as its FPGA. XRT's own headers check every signature.
 *
 * The host's view of a buffer and DDR are separate, as a cache makes them: only a sync carries bytes across, and bytes
 * that the host left unflushed land on the kernel's results. The "xclbin" is text: the simulation's library, then a
 * line of NAME BUFFERS SCALARS for each kernel. MOCK_XRT_FAIL names a function that is to fail.
 */

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#define ARGUMENTS 8
#define FAILS (getenv("MOCK_XRT_FAIL") && !strcmp(getenv("MOCK_XRT_FAIL"), __func__))

typedef void Function(long, long, long, long, long, long, long, long);
typedef struct { char xclbin[4096]; } Device;
typedef struct { Function *function; int buffers, scalars; } Kernel;
typedef struct { char *host, *synced, *ddr; size_t size; unsigned group; } Buffer;
typedef struct { Kernel kernel; Buffer *buffers[ARGUMENTS]; long values[ARGUMENTS]; int given, started; } Run;

static const xuid_t UUID = {7, 0, 0, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
int open_handles;

/* For the programmable engine, the "xclbin" names this library itself, and the test sets `emulator`. */
void (*emulator)(long, long, long, long, long);
void engine(long program, long weights, long memory, long first, long count) {
    emulator(program, weights, memory, first, count);
}

static void *opened(size_t size) { __sync_fetch_and_add(&open_handles, 1); return calloc(1, size); }
static int closed(void *handle) { __sync_fetch_and_sub(&open_handles, 1); free(handle); return 0; }
static char *filled(size_t size, int value) { return memset(malloc(size), value, size); }

xrtDeviceHandle xrtDeviceOpen(unsigned int index) { return FAILS || index ? NULL : opened(sizeof(Device)); }
int xrtDeviceClose(xrtDeviceHandle device) { return closed(device); }

int xrtDeviceLoadXclbinFile(xrtDeviceHandle device, const char *path) {
    strcpy(((Device *)device)->xclbin, path);
    return FAILS ? -1 : 0;
}

int xrtDeviceGetXclbinUUID(xrtDeviceHandle device, xuid_t out) {
    memcpy(out, UUID, sizeof UUID);
    return ((Device *)device)->xclbin[0] ? 0 : -1;
}

xrtKernelHandle xrtPLKernelOpen(xrtDeviceHandle device, const xuid_t uuid, const char *name) {
    if (FAILS || memcmp(uuid, UUID, sizeof UUID)) return NULL;
    FILE *file = fopen(((Device *)device)->xclbin, "r");
    char library[4096], found[64];
    Kernel kernel, *handle = NULL;
    if (fscanf(file, "%4095[^\n]", library) != 1) abort();
    while (fscanf(file, "%63s %d %d", found, &kernel.buffers, &kernel.scalars) == 3) {
        if (strcmp(found, name)) continue;
        kernel.function = (Function *)dlsym(dlopen(library, RTLD_NOW), name);
        handle = memcpy(opened(sizeof kernel), &kernel, sizeof kernel);
    }
    fclose(file);
    return handle;
}

int xrtKernelClose(xrtKernelHandle kernel) { return closed(kernel); }
int xrtKernelArgGroupId(xrtKernelHandle kernel, int index) { return index < ((Kernel *)kernel)->buffers ? index : -1; }

xrtBufferHandle xrtBOAlloc(xrtDeviceHandle device, size_t size, xrtBufferFlags flags, xrtMemoryGroup group) {
    if (FAILS || !device || !size || flags != XRT_BO_FLAGS_CACHEABLE) return NULL;
    Buffer *buffer = opened(sizeof *buffer);
    *buffer = (Buffer){filled(size, 0), filled(size, 0x55), filled(size, 0x55), size, group};
    return buffer;
}

int xrtBOFree(xrtBufferHandle handle) {
    Buffer *buffer = handle;
    free(buffer->host), free(buffer->synced), free(buffer->ddr);
    return closed(buffer);
}

void *xrtBOMap(xrtBufferHandle buffer) { return ((Buffer *)buffer)->host; }

int xrtBOSync(xrtBufferHandle handle, enum xclBOSyncDirection direction, size_t size, size_t offset) {
    Buffer *buffer = handle;
    if (FAILS || offset + size > buffer->size) return -1;
    if (direction == XCL_BO_SYNC_BO_TO_DEVICE) memcpy(buffer->ddr + offset, buffer->host + offset, size);
    else if (direction == XCL_BO_SYNC_BO_FROM_DEVICE) memcpy(buffer->host + offset, buffer->ddr + offset, size);
    else return -1;
    memcpy(buffer->synced + offset, buffer->host + offset, size);
    return 0;
}

xrtRunHandle xrtRunOpen(xrtKernelHandle kernel) {
    Run *run = opened(sizeof *run);
    run->kernel = *(Kernel *)kernel;
    return run;
}

int xrtRunClose(xrtRunHandle run) { return closed(run); }

int xrtRunSetArg(xrtRunHandle handle, int index, ...) {
    Run *run = handle;
    va_list rest;
    va_start(rest, index);
    if (index < run->kernel.buffers) run->buffers[index] = va_arg(rest, xrtBufferHandle);
    run->values[index] = run->buffers[index] ? (long)run->buffers[index]->ddr : va_arg(rest, int);
    va_end(rest);
    run->given |= 1 << index;
    return run->buffers[index] && run->buffers[index]->group != (unsigned)index ? -1 : 0;
}

int xrtRunStart(xrtRunHandle handle) {
    Run *run = handle;
    return run->started++ || run->given != (1 << (run->kernel.buffers + run->kernel.scalars)) - 1 ? -1 : 0;
}

/* The kernel runs only here, so a host that reads without waiting sees nothing. */
enum ert_cmd_state xrtRunWaitFor(xrtRunHandle handle, unsigned int timeout_ms) {
    Run *run = handle;
    if (FAILS || !timeout_ms || !run->started) return ERT_CMD_STATE_TIMEOUT;
    const long *v = run->values;
    run->kernel.function(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
    for (int index = 0; index < run->kernel.buffers; ++index) {
        Buffer *buffer = run->buffers[index];
        for (size_t n = 0; n < buffer->size; ++n) {
            if (buffer->host[n] != buffer->synced[n]) buffer->ddr[n] = buffer->synced[n] = buffer->host[n];
        }
    }
    run->started = 0;
    return ERT_CMD_STATE_COMPLETED;
}
