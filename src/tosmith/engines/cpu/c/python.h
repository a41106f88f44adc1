/* For a run that Python starts. It lets other Python threads run, and takes the interpreter back a few times
 * a second, so that Ctrl-C is heard. */

void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *);
int PyErr_CheckSignals(void);

struct moment { long seconds, nanoseconds; };
int clock_gettime(int, struct moment *);

static int64_t now(void) {
    struct moment moment;
    clock_gettime(1 /* CLOCK_MONOTONIC */, &moment);
    return moment.seconds * (int64_t)1000000000 + moment.nanoseconds;
}

/* Taking the interpreter may mean waiting for another thread, so a short run never does. */
#define NANOSECONDS_BETWEEN_CHECKS 250000000
#define WORK_BETWEEN_CLOCKS 20000000 /* vector instructions */

/* Whether a signal's handler has raised an exception. ctypes passes that on when the run returns. */
SHARED int is_interrupted(team *t, int64_t *last_check) {
    if (!*last_check) *last_check = now();
    if (now() - *last_check < NANOSECONDS_BETWEEN_CHECKS) return 0;
    PyEval_RestoreThread(t->caller);
    const int raised = PyErr_CheckSignals();
    t->caller = PyEval_SaveThread();
    *last_check = now();
    return raised;
}

/* Outside loops the compiler does this sum, so a small model has nothing left of it. */
#define WORKED(amount)                                    \
    if ((worked += amount) > WORK_BETWEEN_CLOCKS) {       \
        worked = 0;                                       \
        if (is_interrupted(t, &last_check)) return -1;    \
    }

struct session;
__attribute__((visibility("default"))) int tosmith_run(struct session *, void *const *slots);

/* A session begins with its team. */
__attribute__((visibility("default"))) int tosmith_run_from_python(team *t, void *const *slots) {
    t->caller = PyEval_SaveThread();
    const int status = tosmith_run((struct session *)t, slots);
    PyEval_RestoreThread(t->caller);
    return status;
}
