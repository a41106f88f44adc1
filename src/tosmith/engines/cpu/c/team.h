/* The threads of one inference all run the same list of kernels, each on its share, and meet at barriers.
 * This file and pool.h are all that depends on the operating system. */

int sched_yield(void);

typedef struct {
    int size;
    _Alignas(64) int arrived;
    _Alignas(64) int round;
} team;

typedef struct {
    team *team;
    int index, size;
} member;

INLINE void spin(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

SHARED void meet(team *t) {
    const int round = __atomic_load_n(&t->round, __ATOMIC_ACQUIRE);
    if (__atomic_add_fetch(&t->arrived, 1, __ATOMIC_ACQ_REL) == t->size) {
        __atomic_store_n(&t->arrived, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&t->round, round + 1, __ATOMIC_RELEASE);
        return;
    }
    /* With more threads than cores, the one that we wait for may need this core. */
    for (unsigned spins = 0; __atomic_load_n(&t->round, __ATOMIC_ACQUIRE) == round; spins++)
        spins < 1000 ? spin() : (void)sched_yield();
}

#define BARRIER() if (self.size > 1) meet(self.team)
#define ALONE if (self.index == 0)
#define SHARE(items) (idx)((int64_t)(items) * self.index / self.size), (idx)((int64_t)(items) * (self.index + 1) / self.size)
