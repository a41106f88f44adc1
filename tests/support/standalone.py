"""The generated C as a program of its own: under GCC's sanitizers, or for another processor under qemu."""

import subprocess

import numpy as np

from tosmith.engines.cpu.program import generate
from tosmith.engines.cpu.target import TARGETS, host_targets
from tosmith.engines.cpu.toolchain import compile_c
from tosmith.engines.schedule import schedule

# Reads the weights and the arguments from standard input, and writes the results to standard output.
_MAIN = """
long read(int, void *, size_t), write(int, const void *, size_t);
int main(void) {
    static const size_t sizes[] = {%(sizes)s};
    void *blocks[sizeof sizes / sizeof *sizes];
    for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++) blocks[k] = block(sizes[k]);
    for (int k = 1; k < %(given)d; k++)
        for (size_t done = 0; done < sizes[k];) done += read(0, (char *)blocks[k] + done, sizes[k] - done);
    session *s = tosmith_open(blocks[1], blocks[0], %(threads)d);
    const int status = tosmith_run(s, blocks + 2);
    tosmith_close(s);
    for (size_t k = %(given)d; k < sizeof sizes / sizeof *sizes; k++)
        for (size_t done = 0; done < sizes[k];) done += write(1, (char *)blocks[k] + done, sizes[k] - done);
    return status;
}
"""
_HOSTED = "void *malloc(size_t);\nstatic void *block(size_t size) { return malloc(size); }\n"
# Enough of a libc for one thread on AArch64, which spares the minute that building a real one takes.
_BARE = """
static long call(long number, long a, long b, long c) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}
static _Alignas(64) char heap[1 << 26];
static void *block(size_t size) {
    static size_t used;
    void *start = heap + used;
    used += (size + 63) / 64 * 64;
    return start;
}
void *aligned_alloc(size_t alignment, size_t size) { return block(size); }
void free(void *p) {}
long read(int file, void *p, size_t n) { return call(63, file, (long)p, n); }
long write(int file, const void *p, size_t n) { return call(64, file, (long)p, n); }
void *memset(void *p, int c, size_t n) { while (n--) ((volatile char *)p)[n] = c; return p; }
void *memcpy(void *p, const void *q, size_t n) {
    while (n--) ((volatile char *)p)[n] = ((const char *)q)[n];
    return p;
}
void *memmove(void *p, const void *q, size_t n) { /* only ever towards lower addresses */
    for (size_t k = 0; k < n; k++) ((volatile char *)p)[k] = ((const char *)q)[k];
    return p;
}
int pthread_create(thread_id *id, const void *a, void *(*f)(void *), void *b) { return 1; }
int pthread_join(thread_id id, void **result) { return 1; }
int sched_yield(void) { return 0; }
long syscall(long number, ...) { return -1; }
int main(void);
void _start(void) { call(93, main(), 0, 0); }
"""


def _run(case, target, threads, support, build):
    plan = schedule(case.graph, target.machine)
    program = generate(plan, target)
    given = [program.weights, *case.arrays]
    sizes = [
        program.memory_size(threads),
        *(array.nbytes for array in given),
        *(type.nbytes for type in plan.results),
    ]
    main = _MAIN % {"sizes": ", ".join(map(str, sizes)), "given": len(given) + 1, "threads": threads}
    done = subprocess.run(
        build(program.source + support + main),
        input=b"".join(array.tobytes() for array in given),
        capture_output=True,
        env={"ASAN_OPTIONS": "detect_leaks=0", "PATH": "/usr/local/bin:/usr/bin:/bin"},
    )
    assert done.returncode == 0, done.stderr.decode()[:4000]
    ends = np.cumsum([type.nbytes for type in plan.results])
    return [
        np.frombuffer(done.stdout[end - type.nbytes : end], type.dtype.numpy).reshape(type.shape)
        for type, end in zip(plan.results, ends, strict=True)
    ]


def run_with_address_sanitizer(case, folder):
    """Every input, output, the weights and the arena is an allocation of its exact size."""

    def build(source):
        (folder / "model.c").write_text(source)
        flags = ["-O1", "-fwrapv", "-fsanitize=address", "-Wall", "-Werror", "-Wno-psabi", "-Wno-unused"]
        subprocess.run(["gcc", *flags, "model.c", "-o", "model", "-lm", "-pthread"], cwd=folder, check=True)
        return [folder / "model"]

    return _run(case, host_targets()[-1], 2, _HOSTED, build)


def run_on_aarch64(case, folder, target="neon"):
    def build(source):
        program = folder / "model"
        program.write_bytes(
            compile_c(source, TARGETS[target], ["-nostdlib", "-static", "-fno-stack-protector"])
        )
        program.chmod(0o755)
        return ["qemu-aarch64", "-cpu", "max", program]

    return _run(case, TARGETS[target], 1, _BARE, build)
