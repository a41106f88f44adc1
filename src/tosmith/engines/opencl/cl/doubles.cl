/* ---- float64. Only a model that has such numbers gets this part. ---- */

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef WIDE(double) vd;
#define as_vd WIDE(as_double)
#define convert_vd WIDE(convert_double)

DEFINE_ACCESS(f64, double, vd)
ROUND_TO_LONG(vd)

INLINE vd splat_vd(double x) { return (vd)(x); }
INLINE vd select_vd(vi mask, vd a, vd b) { return convert_vl(mask) ? a : b; }
INLINE vd exchange_vd(vd x, int distance) { return EXCHANGED(x, distance); }

/* With a bound that is not NaN. A NaN in x stays. */
INLINE vd at_least_vd(vd x, vd low) { return low > x ? low : x; }
INLINE vd at_most_vd(vd x, vd high) { return high < x ? high : x; }

INLINE vd max_propagate_vd(vd a, vd b) { return b != b ? b : at_least_vd(a, b); }
INLINE vd min_propagate_vd(vd a, vd b) { return b != b ? b : at_most_vd(a, b); }
INLINE vd max_ignore_vd(vd a, vd b) { return a != a ? b : at_least_vd(a, b); }
INLINE vd min_ignore_vd(vd a, vd b) { return a != a ? b : at_most_vd(a, b); }

#define abs_vd fabs
#define ceil_vd ceil
#define cos_vd cos
#define erf_vd erf
#define exp_vd exp
#define floor_vd floor
#define log_vd log
#define remainder_vd fmod
#define sin_vd sin
#define sqrt_vd sqrt
#define tanh_vd tanh

INLINE vd sigmoid_vd(vd x) { return 1.0 / (1.0 + exp(-x)); }

#define exponent_double exponent_float
#define lost_double lost_float
#define nearest_double nearest_float
#define rough_power_double rough_power_float
#define scaled_double scaled_float
