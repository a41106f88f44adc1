/* int64 in lanes of its own width. Only a model that has such numbers gets this part. */

typedef VECTOR(uint64_t) vul;

INLINE vl select_vl(vi mask, vl a, vl b) { return (CONVERT(mask, vl) & a) | (~CONVERT(mask, vl) & b); }
INLINE vl at_least_vl(vl x, vl low) { return x ^ ((x ^ low) & (vl)(low > x)); }
INLINE vl at_most_vl(vl x, vl high) { return x ^ ((x ^ high) & (vl)(high < x)); }
INLINE vl abs_vl(vl x) { return at_least_vl(x, -x); }
INLINE vl shift_left_vl(vl x, vl count, int bits) { return (vl)((vul)x << (vul)(count & (bits - 1))); }
INLINE vl shift_right_logical_vl(vl x, vl count, int bits) { return (vl)((vul)x >> (vul)(count & (bits - 1))); }

INLINE vl exchange_vl(vl x, int distance) {
    vl result;
    UNROLLED for (int k = 0; k < LANES; k++) result[k] = x[k ^ distance];
    return result;
}

INLINE vl divide_vl(vl a, vl b) {
    ROLLED for (int k = 0; k < LANES; k++) a[k] = b[k] == -1 ? -a[k] : b[k] ? a[k] / b[k] : 0;
    return a;
}

/* Adding 2^52 pushes the fraction out. Larger numbers have none. */
INLINE double nearest_whole(double x) {
    const double size = __builtin_fabs(x), pushed = size + 0x1p52;
    return __builtin_copysign(size < 0x1p52 ? pushed - 0x1p52 : size, x);
}

/* Saturates, and NaN gives 0. */
SHARED int64_t round_to_long(double x) {
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : x != x ? 0 : (int64_t)nearest_whole(x);
}
INLINE vl round_to_long_vd(vd x) {
    vl result = {0};
    ROLLED for (int k = 0; k < LANES; k++) result[k] = round_to_long(x[k]);
    return result;
}
INLINE vl round_to_long_vf(vf x) { return round_to_long_vd(CONVERT(x, vd)); }
