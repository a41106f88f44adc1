/* A session: the weights, the arena, and threads that wait between inferences. */

/* The library is built without a libc and its headers; these resolve from the process that loads it. */
typedef uintptr_t thread_id;
int pthread_create(thread_id *, const void *, void *(*)(void *), void *);
int pthread_join(thread_id, void **);
void *aligned_alloc(size_t, size_t);
void free(void *);
long syscall(long, ...);

#if defined(__x86_64__)
#define SYS_futex 202
#elif defined(__arm__)
#define SYS_futex 240
#else
#define SYS_futex 98
#endif
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129

#define SPINS_BEFORE_SLEEP 8000 /* some hundreds of microseconds */

typedef struct session session;

typedef struct {
    session *session;
    int index;
    thread_id thread;
} worker;

enum { IDLE, RUNNING, CLOSED };

struct session {
    team team;
    _Alignas(64) int state;
    int sleepers;
    worker workers[];
};

/* A worker stays awake through an inference, and for a moment after it, in case another follows. */
static void *work(void *argument) {
    const worker *self = argument;
    session *s = self->session;
    const hand *own = &s->team.hands[self->index];
    for (int spins = 0;;) {
        if (has_pieces(__atomic_load_n(&own->unclaimed, __ATOMIC_RELAXED))) {
            take_pieces(&s->team, self->index);
            spins = 0;
        } else if (spins < SPINS_BEFORE_SLEEP) {
            spins++;
            spin();
        } else if (__atomic_load_n(&s->state, __ATOMIC_RELAXED) == RUNNING) {
            sched_yield();
        } else {
            __atomic_add_fetch(&s->sleepers, 1, __ATOMIC_SEQ_CST);
            syscall(SYS_futex, &s->state, FUTEX_WAIT_PRIVATE, IDLE, NULL, NULL, 0);
            __atomic_sub_fetch(&s->sleepers, 1, __ATOMIC_SEQ_CST);
            if (__atomic_load_n(&s->state, __ATOMIC_RELAXED) == CLOSED) return NULL;
            spins = 0;
        }
    }
}

static void wake_workers(session *s, int state) {
    __atomic_store_n(&s->state, state, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&s->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &s->state, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

static void end_session(session *s, int threads) {
    wake_workers(s, CLOSED);
    for (int k = 1; k < threads; k++) pthread_join(s->workers[k].thread, NULL);
}

#define SESSION_BYTES(threads) (256 + (size_t)(threads) * 128)
_Static_assert(sizeof(session) <= 256 && sizeof(worker) <= 64 && sizeof(hand) == 64, "SESSION_BYTES is too few");

/* In SESSION_BYTES at s, which is a multiple of 64. Returns whether the threads could be had. */
static int start_session(session *s, const char *weights, char *arena, int threads) {
    if (!SHARES_WORK) threads = 1;
    hand *hands = (hand *)((char *)s + SESSION_BYTES(threads)) - threads;
    *s = (session){.team = {.weights = weights, .arena = arena, .size = threads, .hands = hands}};
    for (int k = 0; k < threads; k++) hands[k] = (hand){0};
    for (int k = 1; k < threads; k++) {
        s->workers[k] = (worker){.session = s, .index = k};
        if (pthread_create(&s->workers[k].thread, NULL, work, &s->workers[k])) {
            end_session(s, k);
            return 0;
        }
    }
    return 1;
}

#ifdef BUNDLED /* the caller gives the memory, and the bundle has names of its own */
#define EXPORT static
#else
#define EXPORT __attribute__((visibility("default")))

EXPORT void tosmith_close(session *s) {
    end_session(s, s->team.size);
    free(s);
}

/* Null if the threads cannot be had. */
EXPORT session *tosmith_open(const char *weights, char *arena, int threads) {
    session *s = aligned_alloc(64, SESSION_BYTES(threads));
    if (s && start_session(s, weights, arena, threads)) return s;
    free(s);
    return NULL;
}
#endif

/* Returns 0, or the number of a loop that did not end. */
EXPORT int tosmith_run(session *s, void *const *slots) {
    s->team.slots = slots;
    wake_workers(s, RUNNING);
    const int status = model_run(&s->team);
    __atomic_store_n(&s->state, IDLE, __ATOMIC_RELAXED);
    return status;
}
