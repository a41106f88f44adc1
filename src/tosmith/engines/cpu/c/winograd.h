/* Winograd's F(4x4, 3x3) at the points 0, +-A, +-B and infinity. They round less than the usual 1 and 2. */

#define WINOGRAD_A 0.625f
#define WINOGRAD_B 1.5f

INLINE void winograd_spread(vf *t, int step, const vf d[6]) {
    const float a = WINOGRAD_A, b = WINOGRAD_B, aa = a * a, bb = b * b;
    const vf even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1], even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
    t[0] = aa * bb * d[0] + (d[4] - (aa + bb) * d[2]);
    t[step] = even_a + a * odd_a;
    t[2 * step] = even_a - a * odd_a;
    t[3 * step] = even_b + b * odd_b;
    t[4 * step] = even_b - b * odd_b;
    t[5 * step] = aa * bb * d[1] + (d[5] - (aa + bb) * d[3]);
}

INLINE void winograd_gather(vf *y, int step, const vf m[6]) {
    const float a = WINOGRAD_A, b = WINOGRAD_B;
    const vf sum_a = m[1] + m[2], gap_a = m[1] - m[2], sum_b = m[3] + m[4], gap_b = m[3] - m[4];
    y[0] = m[0] + sum_a + sum_b;
    y[step] = a * gap_a + b * gap_b;
    y[2 * step] = a * a * sum_a + b * b * sum_b;
    y[3 * step] = a * a * a * gap_a + (b * b * b * gap_b + m[5]);
}

/* 6x6 pixels of `lanes` channels to 36 vectors, `apart` floats from each other. */
INLINE void winograd_input(float *out, idx apart, const float *x, idx down, idx across, int lanes) {
    vf columns[36];
    UNROLLED for (int r = 0; r < 6; r++) {
        vf row[6];
        UNROLLED for (int c = 0; c < 6; c++)
            row[c] = lanes < LANES ? load_first_f32(x + r * down + c * across, lanes) : load_f32(x + r * down + c * across);
        winograd_spread(columns + r, 6, row);
    }
    UNROLLED for (int c = 0; c < 6; c++) {
        vf column[6];
        winograd_spread(column, 1, columns + 6 * c);
        UNROLLED for (int r = 0; r < 6; r++) store_f32(out + (6 * r + c) * apart, column[r]);
    }
}

/* 36 vectors to 4x4 pixels. Returns whether all are finite: between them, the corners see every product. */
INLINE int winograd_output(vf y[16], const float *products, idx apart) {
    vf columns[24];
    UNROLLED for (int r = 0; r < 6; r++) {
        vf row[6];
        UNROLLED for (int c = 0; c < 6; c++) row[c] = load_f32(products + (6 * r + c) * apart);
        winograd_gather(columns + r, 6, row);
    }
    UNROLLED for (int c = 0; c < 4; c++) winograd_gather(y + c, 4, columns + 6 * c);
    const vf corners = (y[0] + y[3]) + (y[12] + y[15]);
    vi wild = ~(abs_vf(corners) < __builtin_inff());
    UNROLLED for (int distance = LANES / 2; distance; distance /= 2) wild |= exchange_vi(wild, distance);
    return !wild[0];
}

/* The transforms would spread a NaN or an infinity over the whole tile, so such a tile is done again plainly.
 * The weights are [3][3][channels][outputs], readable for a whole vector. */
SHARED void convolve_tile(vf y[16], const float *x, idx down, idx across, idx channels, const float *weight, idx outputs) {
    ROLLED for (int pixel = 0; pixel < 16; pixel++) {
        vf sum = {0};
        ROLLED for (int tap = 0; tap < 9; tap++)
            ROLLED for (idx c = 0; c < channels; c++)
                sum += x[(pixel / 4 + tap / 3) * down + (pixel % 4 + tap % 3) * across + c] * load_f32(weight + (tap * channels + c) * outputs);
        y[pixel] = sum;
    }
}
