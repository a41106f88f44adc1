/* ---- The board's OpenCL driver, found at run time, and the little of its interface that is used ---- */

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *handle;

#define CL_FUNCTIONS(F)                                                                                              \
    F(int32_t, GetPlatformIDs, uint32_t, handle *, uint32_t *)                                                       \
    F(int32_t, GetDeviceIDs, handle, uint64_t, uint32_t, handle *, uint32_t *)                                       \
    F(int32_t, GetDeviceInfo, handle, uint32_t, size_t, void *, size_t *)                                            \
    F(handle, CreateContext, const intptr_t *, uint32_t, const handle *, void *, void *, int32_t *)                  \
    F(handle, CreateCommandQueue, handle, handle, uint64_t, int32_t *)                                               \
    F(handle, CreateBuffer, handle, uint64_t, size_t, const void *, int32_t *)                                       \
    F(handle, CreateProgramWithSource, handle, uint32_t, const char **, const size_t *, int32_t *)                   \
    F(int32_t, BuildProgram, handle, uint32_t, const handle *, const char *, void *, void *)                         \
    F(int32_t, GetProgramBuildInfo, handle, handle, uint32_t, size_t, void *, size_t *)                              \
    F(handle, CreateKernel, handle, const char *, int32_t *)                                                         \
    F(int32_t, SetKernelArg, handle, uint32_t, size_t, const void *)                                                 \
    F(int32_t, GetKernelWorkGroupInfo, handle, handle, uint32_t, size_t, void *, size_t *)                           \
    F(int32_t, EnqueueNDRangeKernel, handle, handle, uint32_t, const size_t *, const size_t *, const size_t *, WAIT) \
    F(int32_t, EnqueueWriteBuffer, handle, handle, uint32_t, size_t, size_t, const void *, WAIT)                     \
    F(int32_t, EnqueueReadBuffer, handle, handle, uint32_t, size_t, size_t, void *, WAIT)                            \
    F(int32_t, Finish, handle)                                                                                       \
    F(int32_t, ReleaseKernel, handle)                                                                                \
    F(int32_t, ReleaseMemObject, handle)                                                                             \
    F(int32_t, ReleaseProgram, handle)                                                                               \
    F(int32_t, ReleaseCommandQueue, handle)                                                                          \
    F(int32_t, ReleaseContext, handle)
#define WAIT uint32_t, const handle *, handle *
#define NO_EVENTS 0, NULL, NULL

enum {
    DEVICE_TYPE_CPU = 2, DEVICE_TYPE_GPU = 4, DEVICE_TYPE_ACCELERATOR = 8,
    MEM_READ_WRITE = 1, MEM_READ_ONLY = 4, MEM_COPY_HOST_PTR = 32,
    DEVICE_SINGLE_FP_CONFIG = 0x101B, FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 128, DEVICE_HALF_FP_CONFIG = 0x1033,
    DEVICE_DOUBLE_FP_CONFIG = 0x1032,
    DEVICE_NAME = 0x102B, PROGRAM_BUILD_LOG = 0x1183, KERNEL_WORK_GROUP_SIZE = 0x11B0,
};

typedef struct {
#define DECLARE(result, function, ...) result (*function)(__VA_ARGS__);
    CL_FUNCTIONS(DECLARE)
} driver;

/* A library stays loaded, since a driver's threads outlive its contexts. */
static int load_library(driver *cl, const char *path) {
    void *library = dlopen(path, RTLD_NOW);
#define FIND(result, function, ...) &&(cl->function = (result (*)(__VA_ARGS__))dlsym(library, "cl" #function))
    return library CL_FUNCTIONS(FIND);
}

static int load_driver(driver *cl) {
    static const char *const usual[] = {"libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so",
                                        "/vendor/lib64/libOpenCL.so", "/vendor/lib64/egl/libGLES_mali.so"};
    const char *chosen = getenv("TOSMITH_OPENCL_LIBRARY");
    if (chosen && *chosen) return load_library(cl, chosen);
    for (size_t k = 0; k < sizeof usual / sizeof *usual; k++)
        if (load_library(cl, usual[k])) return 1;
    return 0;
}

/* GPUs are numbered first. Null if there are not so many devices. */
static handle find_device(const driver *cl, unsigned long number) {
    enum { MOST = 32 };
    const uint64_t kinds[] = {DEVICE_TYPE_GPU, DEVICE_TYPE_CPU, DEVICE_TYPE_ACCELERATOR};
    handle platforms[MOST], devices[MOST];
    uint32_t platform_count = 0, count = 0;
    if (cl->GetPlatformIDs(MOST, platforms, &platform_count)) return NULL;
    for (int kind = 0; kind < 3; kind++)
        for (uint32_t k = 0; k < platform_count && k < MOST; k++) {
            if (cl->GetDeviceIDs(platforms[k], kinds[kind], MOST, devices, &count)) continue;
            if (count > MOST) count = MOST;
            if (number < count) return devices[number];
            number -= count;
        }
    return NULL;
}
