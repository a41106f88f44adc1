/* ---- x^y in $real. It is worked out in pairs of numbers, with twice the digits, and rounded once. ---- */

typedef struct { $real high, low; } pair_$real;

INLINE pair_$real sum_$real($real a, $real b) {
    const $real sum = a + b, part = sum - a;
    const pair_$real result = {sum, (a - (sum - part)) + (b - part)};
    return result;
}

INLINE pair_$real plus_$real(pair_$real a, pair_$real b) {
    const pair_$real sum = sum_$real(a.high, b.high);
    return sum_$real(sum.high, sum.low + (a.low + b.low));
}

INLINE pair_$real times_$real(pair_$real a, pair_$real b) {
    const volatile $real product = a.high * b.high; /* or a compiler may fuse it with a sum, and not round it */
    return sum_$real(product, lost_$real(a.high, b.high, product) + (a.high * b.low + a.low * b.high));
}

INLINE pair_$real over_$real(pair_$real a, pair_$real b) {
    const $real first = a.high / b.high;
    return sum_$real(first, plus_$real(a, times_$real(b, sum_$real(-first, 0))).high / b.high);
}

/* x = m * 2^n with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)), by its series. */
SHARED pair_$real log_pair_$real($real x) {
    const pair_$real one = {1, 0}, ln2 = {$ln2};
    int n = exponent_$real(x);
    n += scaled_$real(x, -n) > 1.4142f;
    const $real m = scaled_$real(x, -n);
    const pair_$real s = over_$real(sum_$real(m, -1), sum_$real(m, 1)), square = times_$real(s, s);
    pair_$real series = {0, 0};
    ROLLED for (int k = 2 * $terms - 1; k > 0; k -= 2)
        series = plus_$real(times_$real(series, square), over_$real(one, sum_$real(k, 0)));
    return plus_$real(times_$real(ln2, sum_$real(n, 0)), times_$real(series, plus_$real(s, s)));
}

SHARED $real precise_log_$real($real x) { return log_pair_$real(x).high; }

SHARED $real power_$real($real x, $real y) {
    if (!(x > 0 && x < F32_INFINITY)) return rough_power_$real(x, y);
    const pair_$real one = {1, 0}, ln2 = {$ln2};
    const pair_$real exponent = times_$real(log_pair_$real(x), sum_$real(y, 0));
    if (!(exponent.high > -$reach && exponent.high < $reach)) return rough_power_$real(x, y);
    const $real n = nearest_$real(exponent.high / ln2.high);
    const pair_$real rest = plus_$real(exponent, times_$real(ln2, sum_$real(-n, 0)));
    pair_$real series = one;
    ROLLED for (int k = $terms + 2; k > 0; k--)
        series = plus_$real(one, over_$real(times_$real(series, rest), sum_$real(k, 0)));
    return scaled_$real(series.high, (int)n);
}

EACH_LANE_OF_TWO(pow_$lanes, $lanes, power_$real)
