/* ---- Floats. The functions are the driver's precise ones, never its native_ ones. ---- */

#define abs_vf fabs
#define ceil_vf ceil
#define cos_vf cos
#define erf_vf erf
#define exp_vf exp
#define floor_vf floor
#define log_vf log
#define sin_vf sin
#define sqrt_vf sqrt
#define tanh_vf tanh

INLINE vf sigmoid_vf(vf x) { return 1.0f / (1.0f + exp(-x)); }

/* What the part on powers builds on */
#define exponent_float ilogb
#define lost_float(a, b, product) fma(a, b, -product)
#define nearest_float rint
#define rough_power_float pow
#define scaled_float ldexp
#define FOUR_PAIRS(f) f(a.s0, b.s0), f(a.s1, b.s1), f(a.s2, b.s2), f(a.s3, b.s3)
#if LANES == 4
#define EACH_PAIR(f) FOUR_PAIRS(f)
#else
#define EACH_PAIR(f) FOUR_PAIRS(f), f(a.s4, b.s4), f(a.s5, b.s5), f(a.s6, b.s6), f(a.s7, b.s7)
#endif
#define EACH_LANE_OF_TWO(name, type, function) \
    INLINE type name(type a, type b) { return (type)(EACH_PAIR(function)); }

/* Saturates, and NaN gives 0. */
INLINE vi round_to_int(vf x, int bits) {
    const int highest = (int)((1u << (bits - 1)) - 1);
    const float limit = (float)(1u << (bits - 1));
    const vf nearest = rint(x);
    const vf inside = fabs(nearest) < limit ? nearest : 0.0f;
    return nearest >= limit ? highest : nearest <= -limit ? ~highest : convert_vi(inside);
}

/* Floats of 16 or 8 bits, by their exponent and mantissa widths. E4M3 has no infinity, and one NaN. */
INLINE vf decode_float(vi bits, int exponent, int mantissa) {
    if (exponent == 8) return as_vf(bits << 16);
    const int bias = (1 << (exponent - 1)) - 1, all = (1 << (exponent + mantissa)) - 1;
    const vi size = bits & all;
    const vi normal = (size << (23 - mantissa)) + ((127 - bias) << 23);
    const vf tiny = convert_vf(size) * as_float((128 - bias - mantissa) << 23);
    const vi special = size >= (exponent == 4 ? all : all >> mantissa << mantissa);
    const vi value = size < (1 << mantissa) ? as_vi(tiny) : normal | (special & 0x7F800000);
    return as_vf(value | bits >> (exponent + mantissa) << 31);
}

INLINE vi encode_float(vf x, int exponent, int mantissa) {
    const int bias = (1 << (exponent - 1)) - 1, all = (1 << (exponent + mantissa)) - 1, dropped = 23 - mantissa;
    const vi size = as_vi(x) & INT_MAX;
    vi bits = (size + ((1 << (dropped - 1)) - 1) + (size >> dropped & 1) - ((127 - bias) << 23)) >> dropped;
    if (exponent < 8) {
        /* Adding a power of two whose last bit is the smallest step rounds a subnormal to that step. */
        const int pivot = (127 + 24 - bias - mantissa) << 23;
        bits = size < ((128 - bias) << 23) ? as_vi(as_vf(size) + as_float(pivot)) - pivot : bits;
    }
    bits = min(bits, exponent == 4 ? all : all >> mantissa << mantissa);
    return (x != x ? splat_vi(all) : bits) | (as_vi(x) >> 31 & 1) << (exponent + mantissa);
}

/* ---- Integers. Where TOSA leaves a result undefined these give some value, and never trap. ---- */

#define leading_zeros clz

INLINE vi wrap(vi x, int bits) { return x << (32 - bits) >> (32 - bits); }
INLINE vi abs_vi(vi x) { return x < 0 ? -x : x; }
INLINE vi shift_left_vi(vi x, vi count, int bits) { return wrap(x << (count & (bits - 1)), bits); }
INLINE vi shift_right_logical_vi(vi x, vi count, int bits) {
    return wrap(as_vi((as_vu(x) & (0xFFFFFFFFu >> (32 - bits))) >> as_vu(count & (bits - 1))), bits);
}
INLINE vi shift_right_arithmetic(vi x, vi count, int bits, int rounds) {
    count &= bits - 1;
    return (x >> count) + ((x >> (count - 1)) & (count > 0) & rounds);
}

INLINE vi divide_vi(vi a, vi b) { return b == -1 ? -a : a / select_vi((b == 0) | (b == -1), splat_vi(1), b); }

INLINE vi scale_rounding_once(vl x, vi multiplier, vi shift) {
    return convert_vi(((x * convert_vl(multiplier) >> convert_vl(shift - 1)) + 1) >> 1);
}

INLINE vi scale_rounding_twice(vi x, vi multiplier, vi shift) {
    const vi nudge = (shift > 31) & select_vi(x < 0, splat_vi(-(1 << 30)), splat_vi(1 << 30));
    const vl product = convert_vl(x) * convert_vl(multiplier) + convert_vl(nudge);
    return convert_vi(((product >> convert_vl(shift - 1)) + 1) >> 1);
}

/* (x * multiplier + add) >> 32 */
INLINE vi multiply_high(vi x, vi multiplier, long add) {
    return convert_vi((convert_vl(x) * convert_vl(multiplier) + add) >> 32);
}

/* Lanes past the end of a tensor may hold anything, so indices are masked to the table. */
INLINE vi table_i8(global const char *table, vi x) { return gather_i8(table, (x + 128) & 255, LANES); }

INLINE vi table_i16(global const short *table, vi x) {
    const vi index = (x + 32768) >> 7 & 511;
    const vi base = gather_i16(table, index, LANES);
    return base * 128 + (gather_i16(table + 1, index, LANES) - base) * (x & 127);
}
