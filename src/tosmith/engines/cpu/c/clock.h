/* For profiles: how long the first thread has spent in each call. */

__attribute__((visibility("default"))) int64_t tosmith_elapsed[CALLS];

#define TIMED(k, call) do { const int64_t start = now(); call; if (!thread) tosmith_elapsed[k] += now() - start; } while (0)
