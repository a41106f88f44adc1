/* The calling thread runs the model. It deals a large kernel out in pieces, a run of them to each thread.
 * A thread that has finished its own takes the others' from the far end, so nobody waits for a thread that
 * the system has put aside before it began. This file and pool.h are all that depends on the system. */

int sched_yield(void);

typedef struct team team;
typedef void task(const team *, int thread, idx begin, idx end);

typedef struct {
    _Alignas(64) uint64_t unclaimed; /* pieces: the first in the low half, and the end in the high half */
    task *run;                       /* these three may be read only by a thread that holds a piece */
    idx items, pieces;
} hand;

struct team {
    const char *weights;
    char *arena;
    void *const *slots;
    int size;
    hand *hands;
    idx first;    /* item, of a long kernel that is dealt out in slices */
    void *caller; /* for a host that lets a run be interrupted */
    _Alignas(64) int unfinished;
};

/* The names that calls of kernels use. Each thread's scratch lies after the arena. */
#define OPEN(t)                                                                     \
    __attribute__((unused)) void *const *const slots = t->slots;                    \
    __attribute__((unused)) const char *const weights = t->weights;                 \
    __attribute__((unused)) char *const arena = t->arena, *const scratch = arena + ARENA + (idx)thread * SCRATCH

INLINE void spin(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

INLINE int has_pieces(uint64_t unclaimed) { return (uint32_t)unclaimed < unclaimed >> 32; }

/* A piece, or -1. */
INLINE idx claim(hand *h, int own) {
    uint64_t seen = __atomic_load_n(&h->unclaimed, __ATOMIC_RELAXED);
    while (has_pieces(seen)) {
        const uint64_t rest = own ? seen + 1 : seen - ((uint64_t)1 << 32);
        if (__atomic_compare_exchange_n(&h->unclaimed, &seen, rest, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return (idx)(own ? (uint32_t)seen : rest >> 32);
    }
    return -1;
}

SHARED void take_pieces(team *t, int thread) {
    int finished = 0;
    for (int k = 0; k < t->size; k++) {
        hand *h = &t->hands[(thread + k) % t->size];
        for (idx piece; (piece = claim(h, k == 0)) >= 0; finished++)
            h->run(t, thread, (idx)((int64_t)h->items * piece / h->pieces), (idx)((int64_t)h->items * (piece + 1) / h->pieces));
    }
    if (finished) __atomic_sub_fetch(&t->unfinished, finished, __ATOMIC_RELEASE);
}

/* Returns when all `items` are done. */
SHARED void share(team *t, task *run, idx items, int pieces_each) {
    if (t->size == 1) {
        run(t, 0, 0, items);
        return;
    }
    const int pieces = pieces_each * t->size;
    __atomic_store_n(&t->unfinished, pieces, __ATOMIC_RELAXED);
    for (int k = t->size - 1; k >= 0; k--) {
        hand *h = &t->hands[k];
        h->run = run, h->items = items, h->pieces = pieces;
        __atomic_store_n(&h->unclaimed, (uint64_t)((k + 1) * pieces_each) << 32 | (uint64_t)(k * pieces_each), __ATOMIC_RELEASE);
    }
    take_pieces(t, 0);
    /* With more threads than cores, the one that we wait for may need this core. */
    for (unsigned spins = 0; __atomic_load_n(&t->unfinished, __ATOMIC_ACQUIRE); spins++)
        spins < 2000 ? spin() : (void)sched_yield();
}
