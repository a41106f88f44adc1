/* Independent chains of multiply-adds, and no memory traffic to speak of. */
kernel void peak(global float *out, int rounds, float factor) {
    vf sums[CHAINS];
    UNROLLED for (int k = 0; k < CHAINS; k++) sums[k] = convert_vf(lane_numbers() + k + (int)get_global_id(0));
    for (int turn = 0; turn < rounds; turn++) {
        UNROLLED for (int k = 0; k < CHAINS; k++) sums[k] = sums[k] * factor + factor;
    }
    UNROLLED for (int k = 1; k < CHAINS; k++) sums[0] += sums[k];
    store_f32(out + get_global_id(0) * LANES, sums[0]);
}
