/* Nothing but multiply-adds, in enough independent chains to fill every unit. */

__attribute__((visibility("default"))) float tosmith_peak(int rounds, float scale, float shift) {
    vf chains[CHAINS];
    UNROLLED for (int k = 0; k < CHAINS; k++) chains[k] = CONVERT(lane_numbers() + k, vf);
    ROLLED for (int round = 0; round < rounds; round++)
        UNROLLED for (int k = 0; k < CHAINS; k++) chains[k] = chains[k] * scale + shift;
    float total = 0;
    for (int k = 0; k < CHAINS; k++)
        for (int lane = 0; lane < LANES; lane++) total += chains[k][lane];
    return total;
}
