/* Runs the kernels of ${name}_kernels.cl. Begin at infer, near the end, which calls them in order. */

$driver
/* ---- The model ---- */

$source

#define NEEDS_FP16 $needs_fp16
#define NEEDS_FP64 $needs_fp64

/* Buffers on the device. `weights` is where the content lies, or -1. Both tables end with an empty row. */
static const struct { size_t size; long long weights; } blocks[] = {
$blocks
    {0, 0},
};

static const struct launch {
    const char *kernel;
    uint32_t rank;
    size_t grid[3], group[3];
    int needs_group;
    uint32_t buffers, count;
    const int32_t *arguments; /* which blocks, and then numbers */
} launches[] = {
$launches
    {0},
};

enum { BLOCKS = sizeof blocks / sizeof *blocks - 1, LAUNCHES = sizeof launches / sizeof *launches - 1 };

/* ---- The host. Its functions return null, or what went wrong. ---- */

typedef struct {
    driver cl;
    handle device, context, queue, program, blocks[BLOCKS + 1];
    struct { handle kernel; size_t group[3]; } ready[LAUNCHES + 1];
    char error[512], device_name[128], flag;
} engine;
_Static_assert(sizeof(engine) <= $memory_bytes, "$name.h asks for too little memory");

#define FAIL(...) (snprintf(e->error, sizeof e->error, __VA_ARGS__), e->error)
#define STEP(call) do { const char *failure = call; if (failure) return failure; } while (0)
#define HELPER static __attribute__((unused)) const char *

HELPER checked(engine *e, int32_t status, const char *task) {
    return status ? FAIL("OpenCL failed to %s on %s, with error %d", task, e->device_name, (int)status) : NULL;
}

HELPER open_device(engine *e) {
    if (!load_driver(&e->cl))
        return "no OpenCL driver could be loaded; install the GPU's, or set TOSMITH_OPENCL_LIBRARY to its path";
    const char *chosen = getenv("TOSMITH_OPENCL_DEVICE");
    if (!chosen || !*chosen) chosen = "0";
    if (!chosen[strspn(chosen, "0123456789")]) e->device = find_device(&e->cl, strtoul(chosen, NULL, 10));
    if (!e->device) return FAIL("the OpenCL driver has no device %.20s; TOSMITH_OPENCL_DEVICE is a number from 0", chosen);
    e->cl.GetDeviceInfo(e->device, DEVICE_NAME, sizeof e->device_name - 1, e->device_name, NULL);
    uint64_t halves = 0, doubles = 0;
    if (NEEDS_FP16 && (e->cl.GetDeviceInfo(e->device, DEVICE_HALF_FP_CONFIG, sizeof halves, &halves, NULL) || !halves))
        return FAIL("%s has no cl_khr_fp16; bundle the model again with --precision fp32", e->device_name);
    if (NEEDS_FP64 && (e->cl.GetDeviceInfo(e->device, DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL) || !doubles))
        return FAIL("the model computes in float64, and %s has no cl_khr_fp64; bundle it again with --engine cpu", e->device_name);
    int32_t status;
    e->context = e->cl.CreateContext(NULL, 1, &e->device, NULL, NULL, &status);
    if (!status) e->queue = e->cl.CreateCommandQueue(e->context, e->device, 0, &status);
    return checked(e, status, "open the device");
}

HELPER build_kernels(engine *e) {
    const char *text = ${name}_source;
    int32_t status;
    e->program = e->cl.CreateProgramWithSource(e->context, 1, &text, NULL, &status);
    STEP(checked(e, status, "read the kernels"));
    uint64_t floats = 0;
    e->cl.GetDeviceInfo(e->device, DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    const char *options = floats & FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? $options " -cl-fp32-correctly-rounded-divide-sqrt" : $options;
    if (!(status = e->cl.BuildProgram(e->program, 1, &e->device, options, NULL, NULL))) return NULL;
    char log[16384] = "";
    e->cl.GetProgramBuildInfo(e->program, e->device, PROGRAM_BUILD_LOG, sizeof log - 1, log, NULL);
    return FAIL("OpenCL failed to build the kernels for %s, with error %d: %.300s", e->device_name, (int)status, log);
}

/* Each launch has a kernel object of its own, which keeps its arguments. */
HELPER prepare(engine *e, int index) {
    const struct launch *l = &launches[index];
    int32_t status;
    handle kernel = e->ready[index].kernel = e->cl.CreateKernel(e->program, l->kernel, &status);
    for (uint32_t k = 0; k < l->count && !status; k++)
        status = k < l->buffers ? e->cl.SetKernelArg(kernel, k, sizeof(handle), &e->blocks[l->arguments[k]])
                                : e->cl.SetKernelArg(kernel, k, sizeof(int32_t), &l->arguments[k]);
    size_t most = 1, *group = e->ready[index].group;
    if (!status) status = e->cl.GetKernelWorkGroupInfo(kernel, e->device, KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    STEP(checked(e, status, "prepare a kernel"));
    for (uint32_t k = 0; k < 3; k++) group[k] = k < l->rank ? l->group[k] : 1;
    /* A kernel that needs many registers allows smaller groups than its device. Halves still tile the grid. */
    while (!l->needs_group && group[0] * group[1] * group[2] > most) {
        size_t *largest = group[1] > group[0] ? group + 1 : group;
        *(group[2] > *largest ? group + 2 : largest) /= 2;
    }
    return NULL;
}

HELPER start(engine *e, const char *weights) {
    STEP(open_device(e));
    for (int k = 0; k < BLOCKS; k++) {
        const char *content = blocks[k].weights < 0 ? NULL : weights + blocks[k].weights;
        int32_t status;
        e->blocks[k] = e->cl.CreateBuffer(e->context, content ? MEM_READ_ONLY | MEM_COPY_HOST_PTR : MEM_READ_WRITE, blocks[k].size, content, &status);
        STEP(checked(e, status, "allocate the model's memory"));
    }
    if (LAUNCHES > 0) STEP(build_kernels(e));
    for (int k = 0; k < LAUNCHES; k++) STEP(prepare(e, k));
    return NULL;
}

HELPER upload(engine *e, int block, size_t offset, size_t bytes, const void *data) {
    return checked(e, e->cl.EnqueueWriteBuffer(e->queue, e->blocks[block], 0, offset, bytes, data, NO_EVENTS), "write an input");
}

/* It waits, because a kernel that failed shows only in what follows it. */
HELPER download(engine *e, int block, size_t offset, size_t bytes, void *data) {
    return checked(e, e->cl.EnqueueReadBuffer(e->queue, e->blocks[block], 1, offset, bytes, data, NO_EVENTS), "run the model");
}

HELPER read_flag(engine *e, int block, size_t offset) { return download(e, block, offset, 1, &e->flag); }

HELPER enqueue(engine *e, int index) {
    const struct launch *l = &launches[index];
    const size_t *group = l->group[0] ? e->ready[index].group : NULL;
    return checked(e, e->cl.EnqueueNDRangeKernel(e->queue, e->ready[index].kernel, l->rank, NULL, l->grid, group, NO_EVENTS), "start a kernel");
}

HELPER infer(engine *e, void *const *slots) {
$steps
    return NULL;
}

/* ---- What $name.c calls ---- */

void ${name}_engine_stop(char *memory) {
    engine *e = (engine *)memory;
    for (int k = 0; k < LAUNCHES; k++)
        if (e->ready[k].kernel) e->cl.ReleaseKernel(e->ready[k].kernel);
    for (int k = 0; k < BLOCKS; k++)
        if (e->blocks[k]) e->cl.ReleaseMemObject(e->blocks[k]);
    if (e->program) e->cl.ReleaseProgram(e->program);
    if (e->queue) e->cl.ReleaseCommandQueue(e->queue);
    if (e->context) e->cl.ReleaseContext(e->context);
}

/* The memory comes zeroed. */
const char *${name}_engine_start(char *memory, const char *weights, int threads) {
    (void)threads;
    const char *failure = start((engine *)memory, weights);
    if (failure) ${name}_engine_stop(memory);
    return failure;
}

const char *${name}_engine_infer(char *memory, void *const *slots) {
    engine *e = (engine *)memory;
    const char *failure = infer(e, slots);
    const int32_t status = e->cl.Finish(e->queue);
    return failure ? failure : checked(e, status, "run the model");
}
