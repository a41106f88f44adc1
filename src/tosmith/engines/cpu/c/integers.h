/* Integer arithmetic on vectors. Where TOSA leaves a result undefined these give some value, and never trap. */

INLINE vi wrap(vi x, int bits) { return (vi)((vu)x << (32 - bits)) >> (32 - bits); }
INLINE vi abs_vi(vi x) { return select_vi(x < 0, -x, x); }
INLINE vi shift_left_vi(vi x, vi count, int bits) { return wrap((vi)((vu)x << (vu)(count & (bits - 1))), bits); }
INLINE vi shift_right_logical_vi(vi x, vi count, int bits) {
    return wrap((vi)(((vu)x & (0xFFFFFFFFu >> (32 - bits))) >> (vu)(count & (bits - 1))), bits);
}
INLINE vi shift_right_arithmetic(vi x, vi count, int bits, int round) {
    count &= bits - 1;
    return (x >> count) + (round ? (x >> ((count - 1) & 31)) & (count > 0) & 1 : (vi){0});
}

/* A double holds every int32 quotient closely enough to truncate it. */
INLINE vi divide_vi(vi a, vi b) {
    vi divisor = select_vi((b == 0) | (b == -1), splat_vi(1), b);
    return select_vi(b == -1, -a, CONVERT(CONVERT(a, vd) / CONVERT(divisor, vd), vi));
}

INLINE vi leading_zeros(vi x) {
    vi count = splat_vi(0);
    UNROLLED for (int width = 16; width; width /= 2) {
        vi step = ((vu)x >> (32 - width) == 0) & width;
        count += step;
        x = (vi)((vu)x << (vu)step);
    }
    return count - (x == 0);
}

INLINE vi scale_rounding_once(vl x, vi multiplier, vi shift) {
    return CONVERT(((x * CONVERT(multiplier, vl) >> CONVERT(shift - 1, vl)) + 1) >> 1, vi);
}

INLINE vi scale_rounding_twice(vi x, vi multiplier, vi shift) {
    vi nudge = (shift > 31) & select_vi(x < 0, splat_vi(-(1 << 30)), splat_vi(1 << 30));
    vl product = CONVERT(x, vl) * CONVERT(multiplier, vl) + CONVERT(nudge, vl);
    return CONVERT(((product >> CONVERT(shift - 1, vl)) + 1) >> 1, vi);
}

/* Lanes past the end of a tensor may hold anything, so indices are masked to the table. */
INLINE vi table_i16(const int16_t *table, vi x) {
    vi index = (x + 32768) >> 7 & 511;
    vi base = gather_i16(table, index, LANES);
    return base * 128 + (gather_i16(table + 1, index, LANES) - base) * (x & 127);
}

/* ---- Dot products: each lane adds the products of its four bytes, or of its two halves. ---- */

#if defined(__x86_64__) && defined(__clang__)
#if LANES == 16
#define X86(name) __builtin_ia32_##name##512
#elif LANES == 8
#define X86(name) __builtin_ia32_##name##256
#else
#define X86(name) __builtin_ia32_##name##128
#endif
#endif

typedef char bytes __attribute__((vector_size(sizeof(vi))));
typedef uint8_t unsigned_bytes __attribute__((vector_size(sizeof(vi))));
typedef int16_t halves __attribute__((vector_size(sizeof(vi))));
typedef int64_t lane_pairs __attribute__((vector_size(sizeof(vi))));

/* Every lane gets the `n` elements at p. */
INLINE vi splat_group_i16(const int16_t *p, int n) {
    int32_t word = 0;
    __builtin_memcpy(&word, p, n * sizeof *p);
    return splat_vi(word);
}

/* x86 multiplies unsigned bytes by signed ones, so there the inputs get 128 added, and the bias makes up. */
INLINE vi splat_group_i8(const int8_t *p, int n) {
    int32_t word = 0;
    __builtin_memcpy(&word, p, n);
#ifdef __x86_64__
    vi lanes = splat_vi(word);
#ifdef X86
    __asm__("" : "+v"(lanes)); /* or Clang flips the bits in a scalar register, and the broadcast costs more */
#endif
    return lanes ^ (int32_t)0x80808080;
#else
    return splat_vi(word);
#endif
}

#if defined(X86) && (defined(__AVX512VNNI__) || defined(__AVXVNNI__))
#define VNNI 1
#endif

INLINE vi dot_i16(vi sum, vi x, vi w) {
#if defined(VNNI)
    return X86(vpdpwssd)(sum, (halves)x, (halves)w);
#elif defined(X86)
    return sum + X86(pmaddwd)((halves)x, (halves)w);
#else
    return sum + wrap(x, 16) * wrap(w, 16) + (x >> 16) * (w >> 16);
#endif
}

INLINE vi dot_i8(vi sum, vi x, vi w) {
#if defined(VNNI)
    sum = X86(vpdpbusd)(sum, (unsigned_bytes)x, (bytes)w);
#elif defined(__ARM_FEATURE_DOTPROD) && LANES == 4
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
#elif defined(__x86_64__)
    UNROLLED for (int k = 0; k < 32; k += 8) sum += (x >> k & 255) * wrap(w >> k, 8);
#else
    UNROLLED for (int k = 0; k < 32; k += 8) sum += wrap(x >> k, 8) * wrap(w >> k, 8);
#endif
    return sum;
}

/* (x * multiplier + add) >> 32 */
INLINE vi multiply_high(vi x, vi multiplier, int64_t add) {
#if defined(X86) && defined(__SSE4_1__)
    const vi even = (vi)((lane_pairs)X86(pmuldq)(x, multiplier) + add);
    const vi odd = (vi)((lane_pairs)X86(pmuldq)(exchange_vi(x, 1), exchange_vi(multiplier, 1)) + add);
    vi high;
    UNROLLED for (int k = 0; k < LANES; k++) high[k] = k % 2 ? odd[k] : even[k + 1];
    return high;
#else
    return CONVERT((CONVERT(x, vl) * CONVERT(multiplier, vl) + add) >> 32, vi);
#endif
}

INLINE vi table_i8(const int8_t *table, vi x) {
#ifdef MASKED_MOVES /* the table fits four registers */
    const int32_t *words = (const int32_t *)table;
    const vi word = x >> 2;
    const vi negative = X86(vpermi2vard)(load_i32(words), word, load_i32(words + 16));
    const vi positive = X86(vpermi2vard)(load_i32(words + 32), word, load_i32(words + 48));
    return (vi)((vu)select_vi(x < 0, negative, positive) << (vu)((~x & 3) * 8)) >> 24;
#else
    return gather_i8(table, (x + 128) & 255, LANES);
#endif
}
