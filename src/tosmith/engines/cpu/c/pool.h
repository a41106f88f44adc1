/* A session: the weights, the arena, and threads that wait between inferences. */

/* The library is built without a libc and its headers; these resolve from the process that loads it. */
typedef uintptr_t thread_id;
int pthread_create(thread_id *, const void *, void *(*)(void *), void *);
int pthread_join(thread_id, void **);
void *aligned_alloc(size_t, size_t);
void free(void *);
long syscall(long, ...);

#ifdef __x86_64__
#define SYS_futex 202
#else
#define SYS_futex 98
#endif
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129

#define EXPORT __attribute__((visibility("default")))
#define SPINS_BEFORE_SLEEP 8000 /* some hundreds of microseconds */

typedef struct session session;

typedef struct {
    session *session;
    int index;
    thread_id thread;
} worker;

struct session {
    team team;
    const char *weights;
    char *arena;
    void *const *slots; /* null tells the workers to end */
    _Alignas(64) int calls;
    int sleepers;
    worker workers[];
};

static void *work(void *argument) {
    const worker *self = argument;
    session *s = self->session;
    for (int seen = 0;; seen++) {
        for (int spins = 0; __atomic_load_n(&s->calls, __ATOMIC_ACQUIRE) == seen;) {
            if (spins < SPINS_BEFORE_SLEEP) {
                spins++;
                spin();
                continue;
            }
            __atomic_add_fetch(&s->sleepers, 1, __ATOMIC_SEQ_CST);
            syscall(SYS_futex, &s->calls, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            __atomic_sub_fetch(&s->sleepers, 1, __ATOMIC_SEQ_CST);
        }
        if (!s->slots) return NULL;
        model_run(s->slots, s->weights, s->arena, (member){&s->team, self->index, s->team.size});
        meet(&s->team);
    }
}

static void call_workers(session *s, void *const *slots) {
    s->slots = slots;
    __atomic_add_fetch(&s->calls, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&s->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &s->calls, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

EXPORT void tosmith_close(session *s) {
    call_workers(s, NULL);
    for (int k = 1; k < s->team.size; k++) pthread_join(s->workers[k].thread, NULL);
    free(s);
}

/* Null if the threads cannot be had. */
EXPORT session *tosmith_open(const char *weights, char *arena, int threads) {
    session *s = aligned_alloc(64, (sizeof(session) + (size_t)threads * sizeof(worker) + 63) / 64 * 64);
    if (!s) return NULL;
    *s = (session){.team = {.size = 1}, .weights = weights, .arena = arena};
    for (int k = 1; k < threads; k++, s->team.size++) {
        s->workers[k] = (worker){.session = s, .index = k};
        if (pthread_create(&s->workers[k].thread, NULL, work, &s->workers[k])) {
            tosmith_close(s);
            return NULL;
        }
    }
    return s;
}

/* Returns 0, or the number of a loop that did not end. */
EXPORT int tosmith_run(session *s, void *const *slots) {
    const member self = {&s->team, 0, s->team.size};
    if (self.size > 1) call_workers(s, slots);
    const int status = model_run(slots, s->weights, s->arena, self);
    BARRIER();
    return status;
}
