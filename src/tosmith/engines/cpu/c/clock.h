/* For profiles: how long the first thread has spent in each call. */

__attribute__((visibility("default"))) int64_t tosmith_elapsed[CALLS];

struct moment { long seconds, nanoseconds; };
int clock_gettime(int, struct moment *);

static int64_t now(void) {
    struct moment moment;
    clock_gettime(1 /* CLOCK_MONOTONIC */, &moment);
    return moment.seconds * (int64_t)1000000000 + moment.nanoseconds;
}

#define TIMED(k, call) do { const int64_t start = now(); call; if (!thread) tosmith_elapsed[k] += now() - start; } while (0)
