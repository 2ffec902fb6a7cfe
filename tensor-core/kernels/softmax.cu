/* Softmax along the last axis: one item per row. */

KERNEL softmax_f32(const float *x, float *out, usize rows, usize width) {
    FOR_EACH_ITEM(row, rows) {
        const float *from = x + row * width;
        float *to = out + row * width;

        /* Subtracting the largest value keeps expf from overflowing. */
        float largest = from[0];
        for (usize i = 1; i < width; i++)
            largest = fmaxf(largest, from[i]);

        double sum = 0.0;
        for (usize i = 0; i < width; i++) {
            to[i] = expf(from[i] - largest);
            sum += to[i];
        }
        for (usize i = 0; i < width; i++)
            to[i] /= (float)sum;
    }
}
